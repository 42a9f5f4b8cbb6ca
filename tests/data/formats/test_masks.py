"""Masks give the same ids however they were saved, and find their photos wherever they lie."""

from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps

from tests.data.formats.helpers import blob, surveyed
from tests.making import converted, encoded, left_out, numbered, photos, put, read, table
from tfmill import InputError
from tfmill.base.questions import Ambiguous
from tfmill.modalities.image import mask_codec

COLOURS = np.array([[0, 0, 0], [128, 0, 0], [0, 128, 0], [224, 224, 192]], np.uint8)


def answers(reading):
    return {key.removeprefix("data."): value for key, value in reading.settings.items()}


def readings(match, **settings):
    """What is read under each answer to the question that the data raises."""
    with pytest.raises(Ambiguous, match=match) as question:
        surveyed(**settings)
    return [surveyed(**settings | answers(reading)) for reading in question.value.readings]


def targets(scan):
    return {item.source: scan_name(item.target) for item in scan.items}


def three_classes(seed):
    return np.where(blob(seed), 2, blob(seed + 100)).astype(np.uint8)


def with_void(seed):
    return np.where(np.arange(48) < 2, 255, three_classes(seed)).astype(np.uint8)


def palette(ids, colours):
    image = Image.fromarray(ids.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def blurred(pixels):
    return Image.fromarray(pixels.astype(np.uint8)).filter(ImageFilter.GaussianBlur(0.7))


def shuffled(seed):
    order = np.random.default_rng(seed).permutation(3)
    return palette(order[three_classes(seed)], COLOURS[[0, 2, 1]][np.argsort(order)])


KINDS = {  # how a file is made, the right ids, and the fraction of pixels that must have them
    "one-bit": (blob, blob, 1),
    "ones": (lambda seed: blob(seed).astype(np.uint8), blob, 1),
    "ones-or-white": (lambda seed: blob(seed) * np.uint8((1, 255)[seed % 2]), blob, 1),
    "red": (lambda seed: COLOURS[blob(seed) * 1], blob, 1),
    "transparent": (lambda seed: blob(seed)[..., None] * np.uint8([0, 0, 0, 255]), blob, 1),
    "wide-white": (lambda seed: blob(seed) * np.uint16(65535), blob, 1),
    "soft": (lambda seed: blurred(blob(seed) * 255), blob, 0.995),
    "jpeg": (lambda seed: encoded(blob(seed) * np.uint8(255), "JPEG"), blob, 0.995),
    "mostly-empty": (*[lambda seed: blob(seed) & (seed % 3 == 0)] * 2, 1),
    "ids": (three_classes, three_classes, 1),
    "wide-ids": (lambda seed: three_classes(seed) * np.uint16(300), three_classes, 1),
    "greys": (lambda seed: np.uint8([0, 128, 255])[three_classes(seed)], three_classes, 1),
    "soft-greys": (lambda seed: blurred(np.uint8([0, 128, 255])[three_classes(seed)]), three_classes, 0.985),
    "ignored": (with_void, with_void, 1),
    "palette": (lambda seed: palette(with_void(seed), COLOURS[np.minimum(range(256), 3)]), with_void, 1),
    "palettes-of-their-own": (shuffled, three_classes, 1),
    "colours": (lambda seed: COLOURS[[0, 2, 1, 3]][np.minimum(with_void(seed), 3)], with_void, 1),
    "soft-colours": (lambda seed: blurred(COLOURS[[0, 2, 1]][three_classes(seed)]), three_classes, 0.985),
}


def with_masks(photo, mask, kind="one-bit", classes=("crack", "dent")):
    pairs = {}
    for number in range(16):
        photo_name, mask_name = (name.format(number, c=classes[number % 2]) for name in (photo, mask))
        photos([photo_name], size=(48, 48))
        pairs[photo_name] = put(f"data/{mask_name}", KINDS[kind][0](number)).resolve()
    return pairs


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("folders", [("images", "labels"), ("scans", "drawn")])
def test_masks_of_any_kind_give_their_ids(folders, kind):
    with_masks(*(f"{folder}/{{}}.png" for folder in folders), kind)
    settings = {"task": "segmentation", "input": folders[0]} if kind == "transparent" else {}  # or they may be drawings
    _, scan, _, layout = surveyed(**settings)
    _, expected_ids, min_accuracy = KINDS[kind]
    assert scan.annotation == "mask"
    assert len(scan.items) == 16
    for item in scan.items:
        decoded = mask_codec.decode(layout.encode(item, scan.reader(item, None)).features["mask_png"])
        expected = expected_ids(int(Path(item.source).stem))
        wide = np.flatnonzero(np.bincount(expected.flat) > 40)  # blur wipes out a sliver
        assert set(wide) <= set(decoded.flat) <= set(expected.flat)
        assert (decoded == expected).mean() >= min_accuracy


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("JPEGImages/2007_{}.jpg", "SegmentationClass/2007_{}.png"),
        ("train/images/{}.jpg", "train/masks/{}.png"),
        ("leftImg8bit/train/{c}/{c}_{}_leftImg8bit.png", "gtFine/train/{c}/{c}_{}_gtFine_labelIds.png"),
        ("train/car{}.jpg", "train_masks/car{}_mask.png"),
        ("images/{}_training.png", "1st_manual/{}_manual1.png"),
        ("images/image_{}.png", "masks/mask_{}.png"),
        ("{c}/{c} ({}).png", "{c}/{c} ({})_mask.png"),
        ("{c}/{}.jpg", "{c}/{}.png"),
        ("{}_sat.jpg", "{}_road.png"),
        ("{}.png", "{}_gt.png"),
        ("id{}/images/a.png", "id{}/masks/b.png"),
        ("part{}_json/img.png", "part{}_json/label.png"),
    ],
)
@pytest.mark.parametrize("task", [None, "segmentation"])
def test_masks_are_found_wherever_they_lie(photo, mask, task):
    pairs = with_masks(photo, mask)
    plan, scan, *_ = surveyed(task=task)
    assert plan.task == "segmentation"
    assert plan.left_out == []
    assert scan.skipped == []
    assert {scan_name(item.file): Path(item.target) for item in scan.items} == pairs


def scan_name(file):
    return str(Path(file).relative_to(Path("data").resolve()))


@pytest.mark.parametrize("mask", ["{c}/{}.png", "{c}/{}_mask.jpg", "{c}/masks/{}.png"])
def test_a_classifier_that_is_asked_for_leaves_the_masks_out(mask):
    with_masks("{c}/{}.jpg", mask)
    assert "data.task=classification" in surveyed().scan.notes[0]
    summary, found, _ = read(task="classification")
    assert sorted(found) == sorted(f"{('crack', 'dent')[n % 2]}/{n}.jpg" for n in range(16))
    assert sum(left_out(summary).values()) == 16
    assert "masks" in summary["warnings"][0]


def test_a_table_may_list_photos_and_masks():
    with_masks("a/{}.png", "b/{}.png")
    table("all.csv", "image,truth", zip(numbered("a/{}.png", 16), numbered("b/{}.png", 16), strict=True))
    assert surveyed().spec.class_names == ["background", "foreground"]


def test_what_has_no_partner_or_another_shape_is_named():
    with_masks("images/{}.jpg", "masks/{}.png")
    photos(["images/alone.jpg"], size=(48, 48))
    put("data/masks/orphan.png", blob(0))
    put("data/masks/3.png", blob(0)[:30])
    summary, _ = converted("data", max_skipped=0.2)
    assert left_out(summary) == {"images/alone.jpg": 1}
    assert {entry["path"]: entry["reason"] for entry in summary["skipped"]} == {
        "images/3.jpg": "it is 48x48, and its mask is 48x30",
        "masks/orphan.png": "it has no photo of its name",
    }


def test_a_class_may_be_named_or_ignored_and_keeps_its_id_when_another_comes():
    with_masks("images/{}.jpg", "masks/{}.png", "ids")
    first = surveyed(drop=("1",), rename={"2": "crack"}).spec
    assert first.target.classes == ("0", "crack")
    assert first.target.code_ids == (0, 255, 1)
    for number in range(2):
        put(f"data/masks/{number}.png", three_classes(number) * 2)
    later = surveyed(first).spec
    assert surveyed(first, rename={"crack": "tear", "1": "1"}).spec.target.classes == ("0", "1", "tear", "4")
    assert later.target.classes == ("0", "crack", "4")
    assert first.joined(later) == later


def test_classes_of_thin_lines_are_no_soft_edges():
    for at, _ in enumerate(photos(numbered("images/{}.jpg"), size=(48, 48))):
        mask = np.zeros((48, 48, 3), np.uint8)
        mask[at : at + 8 : 2] = np.uint8([[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 0]])[:, None]
        put(f"data/masks/{at}.png", mask)
    assert surveyed().spec.class_names == ["0", "#0000ff", "#00ff00", "#ff0000", "#ffff00"]


def test_photos_are_no_masks():
    photos([*numbered("images/{}.png"), *numbered("masks/{}.png")], size=(48, 48))
    with pytest.raises(InputError, match="one flat value or colour for each class"):
        surveyed(task="segmentation")


def test_a_shrunk_mask_has_no_new_id():
    assert set(mask_codec.resized(three_classes(0) * 100, (13, 7)).flat) == {0, 100, 200}


@pytest.mark.parametrize(
    ("photo", "mask", "others"),
    [
        ("JPEGImages/{}.jpg", "SegmentationClass/{}.png", ["SegmentationObject/{}.png"]),
        (
            "leftImg8bit/train/{c}/{c}_{}_leftImg8bit.png",
            "gtFine/train/{c}/{c}_{}_gtFine_labelIds.png",
            ["gtFine/train/{c}/{c}_{}_gtFine_color.png", "gtFine/train/{c}/{c}_{}_gtFine_instanceIds.png"],
        ),
    ],
)
def test_masks_of_objects_and_in_colour_are_passed_over(photo, mask, others):
    for other in others:
        with_masks(photo, other, "colours")
    pairs = with_masks(photo, mask, "ids")
    assert targets(surveyed(format="masks").scan) == {name: scan_name(file) for name, file in pairs.items()}


def test_a_preview_beside_each_mask_is_left_out():
    with_masks("part{}_json/img.png", "part{}_json/label.png", "ids")
    photos(numbered("part{}_json/label_viz.png", 16), size=(48, 48))
    scan = surveyed().scan
    assert targets(scan) == {f"part{n}_json/img.png": f"part{n}_json/label.png" for n in range(16)}
    assert scan.skipped == []


@pytest.mark.parametrize(
    ("photo", "masks"),
    [
        ("{c}/images/{}_{c}.png", ["{c}/1st_manual/{}_manual1.png", "{c}/mask/{}_{c}_mask.png"]),
        ("images/{}.png", ["masks/{}.png", "masks_2/{}.png"]),
        ("images/{}.png", ["gt/{}_labelIds.png", "gt/{}_labelTrainIds.png"]),
        ("{}.jpg", ["{}_disc.png", "{}_vessels.png"]),
    ],
)
def test_two_masks_for_each_photo_are_asked_about(photo, masks):
    roles = ("training", "test")
    expected = [
        {name: scan_name(file) for name, file in with_masks(photo, mask, classes=roles).items()} for mask in masks
    ]
    assert [targets(plan.scan) for plan in readings("several masks each")] == expected


def test_a_few_photos_with_a_second_mask_are_merged_or_skipped():
    with_masks("a ({}).png", "a ({})_mask.png")
    put("data/a (4)_mask_1.png", blob(99))
    merged, skipping = (plan.scan for plan in readings(r"a \(4\)_mask_1.png"))
    (item,) = (item for item in merged.items if item.source == "a (4).png")
    assert ((merged.reader(item, None).mask > 0) == (blob(4) | blob(99))).all()
    assert [name for name, _ in skipping.skipped] == ["a (4).png"]


def test_a_photo_never_takes_the_mask_of_another_split():
    with_masks("train/images/{}.jpg", "train/masks/{}.png")
    photos(numbered("test/images/x{}.jpg", 3), size=(48, 48))
    put("data/train/masks/x0.png", blob(0))
    assert all(name.startswith("train/") for name in targets(surveyed().scan))


@pytest.mark.parametrize("placeholder", [np.zeros((48, 48), np.uint8), with_void(0) // 255 * 2])
def test_a_split_whose_masks_are_withheld_is_not_scored(placeholder):
    with_masks("images/{c}/{}.jpg", "masks/{c}/{}.png", "ids", classes=("train", "val"))
    for number, _ in enumerate(photos(numbered("images/test/t{}.jpg", 4), size=(48, 48))):
        put(f"data/masks/test/t{number}.png", placeholder)
    plan, scan, *_ = surveyed()
    assert {item.split for item in scan.items} == {"train", "eval"}
    assert [(entry["path"], "withheld" in entry["reason"]) for entry in plan.left_out] == [
        ("images/test/", True),
        ("masks/test/", True),
    ]


def code_lines(line):
    return "".join(line.format(name, *colour) for name, colour in zip(NAMES, COLOURS[[0, 2, 1]], strict=True))


NAMES = ["background", "crack", "dent"]


@pytest.mark.parametrize(
    ("file", "content", "kind"),
    [
        ("_classes.csv", "\ufeffPixel Value, Class\r\n0, background\r\n1, crack\r\n2, dent\r\n\r\n", "ids"),
        ("classes.csv", "name;id\nbackground;0\ncrack;1\ndent;2\n", "ids"),
        ("class_names.txt", "_background_\ncrack\ndent\nnever drawn", "palette"),
        ("labels.txt", "__ignore__\n_background_\ncrack\ndent", "ignored"),
        ("labelmap.txt", "# label:color_rgb:parts:actions\n" + code_lines("{}:{},{},{}::\n"), "colours"),
        ("labelmap.txt", code_lines("{}:{},{},{}::\n"), "ids"),
        ("class_dict.csv", "name,r,g,b\n" + code_lines("{}, {}, {}, {}\n"), "soft-colours"),
        ("label_colors.txt", code_lines("{1} {2} {3}\t{0}\n"), "colours"),
    ],
)
def test_a_file_beside_the_masks_names_their_values(file, content, kind):
    with_masks("images/{}.jpg", "masks/{}.png", kind)
    put(f"data/{file}", content)
    plan, *_, spec = surveyed()
    assert spec.class_names == NAMES
    assert plan.left_out == []


def test_a_list_that_may_lack_the_background_names_nothing():
    with_masks("images/{}.jpg", "masks/{}.png", "ids")
    put("data/classes.txt", "crack\ndent\n")
    plan, *_, spec = surveyed()
    assert spec.class_names == ["0", "1", "2"]
    assert "do not fit" in plan.left_out[0]["reason"]


def test_lists_of_names_that_disagree_are_refused():
    with_masks("part{}/img.png", "part{}/label.png", "ids")
    put("data/part0/label_names.txt", "_background_\ncrack\ndent\n")
    put("data/part1/label_names.txt", "_background_\ndent\nrust\n")
    with pytest.raises(InputError, match=r"crack by part0/label_names\.txt, and dent by part1"):
        surveyed()


def test_a_recipe_may_still_call_a_named_class_by_its_id():
    with_masks("images/{}.jpg", "masks/{}.png", "ids")
    put("data/class_names.txt", "\n".join(NAMES))
    assert surveyed(drop=("2",), rename={"1": "tear"}).spec.class_names == ["background", "tear"]


def turned_photos(orientations, width, drawn_on):
    """Each photo is bright where its mask is marked."""
    for number, orientation in enumerate(orientations * 4):
        marked = np.zeros((48, width), np.uint8)
        marked[number : number + 10, 2:12] = 255
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        file = put(f"data/images/{number}.jpg", encoded(marked, "JPEG", exif=exif))
        upright = np.asarray(ImageOps.exif_transpose(Image.open(file))) > 128
        put(f"data/masks/{number}.png", marked > 0 if drawn_on == "stored" else upright)


def masks_fit(scan):
    samples = [scan.reader(item, None) for item in scan.items]
    return all(np.array_equal(sample.values[..., 0] > 128, sample.mask > 0) for sample in samples)


@pytest.mark.parametrize("drawn_on", ["stored", "upright"])
def test_the_sizes_tell_which_way_up_masks_were_drawn(drawn_on):
    turned_photos([1, 2, 3, 4, 5, 6, 7, 8], 64, drawn_on)
    assert masks_fit(surveyed().scan)


@pytest.mark.parametrize(("orientations", "width"), [([1, 3], 64), ([1, 6], 48)])
def test_the_orientation_is_asked_about_where_the_sizes_do_not_tell(orientations, width):
    turned_photos(orientations, width, "stored")
    assert [masks_fit(plan.scan) for plan in readings("EXIF")] == [False, True]


def test_a_served_model_keeps_its_classes_where_a_new_one_would_be_asked():
    with_masks("images/{}.jpg", "masks/{}.png", "ids")
    put("data/masks/0.png", three_classes(0) * 2)
    stray, rare = (plan.spec for plan in readings("Only one mask has the value 4"))
    assert surveyed(stray).spec.class_names == ["0", "1", "2"]
    assert surveyed(rare).spec.class_names == ["0", "1", "2", "4"]
    put("data/masks/1.png", three_classes(1) * 2)
    assert surveyed(stray).spec.class_names == ["0", "1", "2", "4"]


def pairs_in(*photo_folders, mask=blob):
    for number in range(8):
        photos([f"{folder}/{number}.png" for folder in photo_folders], size=(48, 48))
        put(f"data/Labels/{number}.png", encoded(mask(number)))


def test_lists_of_ids_split_photos_and_masks_of_one_suffix():
    pairs_in("Images")
    table("ImageSets/train.txt", "", zip(range(6)))
    table("ImageSets/val.txt", "", zip([6, 7]))
    assert sorted(item.split for item in surveyed().scan.items) == ["eval"] * 2 + ["train"] * 6


def test_two_photos_for_each_mask_are_asked_about():
    pairs_in("S1", "S2")
    assert [min(survey.scan.items).source for survey in readings("Which are the inputs")] == ["S1/0.png", "S2/0.png"]


def test_black_objects_on_white_get_a_warning():
    pairs_in("Images", mask=lambda number: ~blob(number))
    assert "If the objects are black" in surveyed(task="segmentation").scan.notes[0]
