"""Provides a run's records: from the work folder's step cache, or else by converting the data."""

import dataclasses
from pathlib import Path

from tfmill.config.settings import Data
from tfmill.data import task_registry
from tfmill.data.formats import fetch
from tfmill.data.records import convert, span_conversion
from tfmill.data.records.incremental import RecordCache
from tfmill.data.records.splitting import Splitter
from tfmill.io import files
from tfmill.store import code, plan, reuse, versions
from tfmill.store.results import Converted
from tfmill.store.reuse import Output
from tfmill.store.run import Run


def ingest(run: Run, data: Data) -> Output[Converted]:
    """Returns the records of the data, and converts it only if the work folder does not have them.

    Raises:
        InputError: The data cannot be read, or more of it is unreadable than `data.max_skipped` allows.
    """
    conversion = _conversion_for(run, data)
    fingerprint, file_fingerprints = fetch.contents(data, conversion.ignore)
    code_key = reuse.key(code.digest([__name__, *convert.registered_code()]))
    inputs = reuse.key(code_key, fingerprint, data.record_settings(), conversion.splitter.near_copies)
    remembered = conversion.remembered

    def build(folder: Path) -> Converted:
        cache = None
        if file_fingerprints and not files.is_remote(folder):  # in a bucket, each earlier record could take a request
            earlier_folders = [earlier.folder for earlier in reuse.finished(folder.parent, Converted)]
            cache = RecordCache(code_key, file_fingerprints, earlier_folders)
        incremental = dataclasses.replace(conversion, record_cache=cache)
        description = span_conversion.convert_all(incremental, folder, fingerprint, run.workdir.spans)
        return Converted(**description.to_dict(), inputs=inputs, fingerprint=fingerprint)

    def is_still_right(result: Converted) -> bool:
        """Records made before the served model existed are, if it took its spec from them."""
        return result.inputs == inputs and task_registry.restore_spec(result) == remembered

    reusable = run.earlier(Converted, is_still_right)
    key = reusable.folder.name if reusable else reuse.key(inputs, repr(conversion.serving))
    outside_spans = fetch.beside_spans(data)
    plan.show_beside_spans(outside_spans)
    output = run.obtain(Converted, key, build)
    if output.cached:
        output.result.show()
    convert.check_skipped(output.result, data.max_skipped)
    output.result.show_counts()
    return dataclasses.replace(output, result=output.result.with_left_out(outside_spans))


def adopt(run: Run, folder: Path) -> Output[Converted]:
    """Ingests another ExampleGen's records in place of `data.path`. The first step that needs them converts them."""
    recorded = run.result(Converted)
    if recorded and recorded.adopted == str(folder):
        return Output(run.folder_of(Converted), recorded)
    data = dataclasses.replace(
        run.recipe.data, path=str(folder), format="tfrecords", spans=False, window=None, exclude=()
    )
    output = ingest(run, data)
    output = dataclasses.replace(output, result=output.result.replace(adopted=str(folder)))
    run.record(output, 0)
    return output


def _conversion_for(run: Run, data: Data) -> convert.Conversion:
    recipe = run.recipe
    served = versions.latest(run.workdir.serving)
    return convert.Conversion(
        data,
        ignore=[str(run.workdir.root)],
        split_prefix="Split-",  # where stock TFX components look
        serving=task_registry.restore_spec(served.card) if served else None,
        may_start_over=recipe.gate.baseline == "none",
        beam=recipe.beam,
        splitter=Splitter(recipe.health.near_copies, served),
        in_detail=recipe.train.may_be_pretrained,
    )
