from pathlib import Path

import pytest

import tfmill
from tests import making
from tests.making import FAST, LINEAR, by_camera, cached, put
from tfmill.io import example_proto, tfrecord


@pytest.mark.slow
def test_the_first_pushed_schema_is_kept_and_later_data_is_validated_against_it_as_edited():
    def run(**settings):
        return tfmill.run("data", workdir="work", settings=FAST | LINEAR | settings)

    by_camera("data")
    assert run()["caveats"] == []
    schema = Path("work/schema.pbtxt")
    kept = schema.read_text()
    again = run()
    assert cached(again) == set(again["steps"])

    table = Path("data/labels.csv")
    table.write_text(table.read_text().replace("test,east", "test,west"))
    with pytest.raises(tfmill.InputError, match=r"In eval, camera does not fit the work folder's schema.pbtxt.*west"):
        run(**{"health.stop_on": "schema"})
    (caveat,) = run()["caveats"]
    assert "west" in caveat
    assert schema.read_text() == kept

    schema.write_text(kept.replace('value: "east"', 'value: "east" value: "west"'))
    edited = run()
    assert edited["caveats"] == []
    assert edited["status"] == "unchanged"
    assert "Trainer" in cached(edited)


@pytest.mark.parametrize(
    ("content", "message"),
    [("feature { nme: 3 }", 'no field named "nme"'), ("", "it has no feature"), ("# format: 2\n", "Upgrade tfmill")],
)
def test_a_schema_that_cannot_be_used_is_refused(content, message):
    import tfx  # noqa: F401

    from tfmill.data.quality.schema import schemas

    with pytest.raises(tfmill.InputError, match=message):
        schemas.read(put("schema.pbtxt", content))


def test_extra_columns_travel_in_the_records_and_through_them():
    names = making.photos(making.numbered("{}.png", 6))
    rows = [(name, "ab"[row % 2], "train", "Köln" if row else "", 7) for row, name in enumerate(names)]
    making.table("labels.csv", "path,label,split,site,width", rows)
    records = making.by_source(making.converted("data")[1])
    assert [(record.get("site"), record["table_width"], record["width"]) for record in map(records.get, names[:2])] == [
        (None, b"7", 16),
        ("Köln".encode(), b"7", 16),
    ]
    assert "split" not in records["1.png"]
    again = making.by_source(making.converted("out", "again")[1]).values()
    assert sorted(record.get("site", b"").decode() for record in again) == ["", *["Köln"] * 5]


def test_records_of_speech_convert_to_themselves():
    once = making.converted(making.speech("speech", (("train", 5), ("test", 2))))[1]
    twice = making.converted("out", "again")[1]
    before, after = (
        {split: sorted((record["audio"], record["transcript"]) for record in found[split]) for split in found}
        for found in (once, twice)
    )
    assert before == after


def test_a_held_out_class_that_training_lacks_is_found_among_hundreds():
    import tfx  # noqa: F401

    from tfmill.data.quality.schema import anomalies, schemas, statistics

    def statistics_of(split, numbers):
        examples = (
            example_proto.wrap_features(example_proto.serialize_features({"class_name": b"c%d" % n})) for n in numbers
        )
        return statistics.of([str(put(split, b"".join(map(tfrecord.frame, examples))))], ())

    found = {"train": statistics_of("train", range(900)), "eval": statistics_of("eval", range(1, 901))}
    (warning,) = anomalies.between_splits(found, "class_name", anomalies.against_schema(found, schemas.parsed("")))
    assert "c900" in warning
