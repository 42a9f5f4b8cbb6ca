"""Makes the Beam pipelines that steps run on."""

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def pipeline() -> beam.Pipeline:
    # The runner is named because Beam 2.73's default tries to download Prism. TFX's own way to pass
    # options is not used: it builds a source package of TFX at every step.
    return beam.Pipeline(runner=FnApiRunner(), options=PipelineOptions(flags=[]))
