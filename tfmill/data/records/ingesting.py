"""A run's records: converted from the data, or found in the work folder."""

import dataclasses
from pathlib import Path

from tfmill.config.settings import Data
from tfmill.data import task_registry
from tfmill.data.formats import fetch
from tfmill.data.records import convert, spanning
from tfmill.data.records.incremental import Carrier
from tfmill.data.records.splitting import Splitter
from tfmill.io import files
from tfmill.store import code, plan, reuse, versions
from tfmill.store.results import Converted
from tfmill.store.reuse import Output
from tfmill.store.run import Run


def ingest(run: Run, data: Data) -> Output[Converted]:
    recipe, workdir = run.recipe, run.workdir
    version, ignore = versions.latest(workdir.serving), [str(workdir.root)]
    serving = task_registry.restore_spec(version.card) if version else None
    may_start_over, in_detail = recipe.gate.baseline == "none", recipe.train.may_be_pretrained
    splitter = Splitter(recipe.health.near_copies, version)
    conversion = convert.Conversion(
        data, ignore, "Split-", serving, may_start_over, recipe.beam, splitter=splitter, in_detail=in_detail
    )
    fingerprint, of_files = fetch.contents(data, ignore)
    converter = reuse.key(code.digest([__name__, *convert.plugged_in()]))
    inputs = reuse.key(converter, fingerprint, data.shaping(), splitter.near_copies)

    def build(folder: Path) -> Converted:
        carrier = None
        if of_files and not files.is_remote(folder):  # in a bucket, each earlier record could take a request
            carrier = Carrier(converter, of_files, [one.folder for one in reuse.finished(folder.parent, Converted)])
        carrying = dataclasses.replace(conversion, carrier=carrier)
        description = spanning.convert_all(carrying, folder, fingerprint, workdir.spans)
        return Converted(**description.to_dict(), inputs=inputs, fingerprint=fingerprint)

    # Records made before the serving model existed are still right if it took its layout from them.
    remembered = conversion.remembered
    found = run.earlier(
        Converted, lambda result: result.inputs == inputs and task_registry.restore_spec(result) == remembered
    )
    plan.show_beside_spans(beside := fetch.beside_spans(data))
    output = run.obtain(Converted, found.folder.name if found else reuse.key(inputs, repr(serving)), build)
    if output.cached:
        output.result.show()
    convert.check_skipped(output.result, data.max_skipped)
    output.result.tell()
    return dataclasses.replace(output, result=output.result.beside(beside))


def adopt(run: Run, folder: Path) -> Output[Converted]:
    """Another ExampleGen's records take the place of `data.path`. The first step that needs them converts them."""
    if (known := run.result(Converted)) and known.adopted == str(folder):
        return Output(run.folder_of(Converted), known)
    given = {"path": str(folder), "format": "tfrecords", "spans": False, "window": None, "exclude": ()}
    output = ingest(run, dataclasses.replace(run.recipe.data, **given))  # type: ignore[arg-type]
    run.record(output := dataclasses.replace(output, result=output.result.replace(adopted=str(folder))), 0)
    return output
