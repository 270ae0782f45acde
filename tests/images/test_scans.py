import numpy as np
import pytest
from PIL import Image, ImageFilter

from benchmarks.image_sets import glyph, photograph
from nearkin import ImageClassifier

CHARACTERS = list("0123478i")


def drawn(character, face="DejaVuSans"):
    return np.asarray(glyph(character, face))


@pytest.fixture(scope="module")
def model():
    images = []
    for face in ("DejaVuSans", "DejaVuSans-Bold", "STIXGeneral", "cmss10"):
        for character in CHARACTERS:
            ink = glyph(character, face).crop(glyph(character, face).getbbox())
            ink.thumbnail((20, 20))
            images.append(Image.new("L", (28, 28)))
            images[-1].paste(ink, (14 - ink.width // 2, 4))
    return ImageClassifier().fit(images, CHARACTERS * 4)


def on_a_desk(ink):
    sheet = Image.fromarray(230 - np.pad(ink, 20) // 2).rotate(6, expand=True, fillcolor=60)
    return np.pad(sheet, ((30, 80), (90, 40)), constant_values=60)


def ruled_and_specked(ink):
    page = 240 - np.pad(ink, 60) // 2
    page[::50] = np.minimum(page[::50], 205)
    page[20:23, 240:243] = page[:, :12] = 30
    return page


def tight(ink):
    return 255 - np.asarray(Image.fromarray(ink).crop(Image.fromarray(ink).getbbox()))


FORMS = {
    "dark on light": lambda ink: 255 - ink,
    "training size, dark on light": lambda ink: Image.fromarray(255 - ink).resize((28, 28)),
    "training size, from 0 to 1": lambda ink: np.asarray(Image.fromarray(ink).resize((28, 28))) / 255,
    "16 bits": lambda ink: ink.astype(np.uint16) * 200 + 900,
    "tight crop": tight,
    "wide margins": lambda ink: np.pad(255 - ink, ((20, 200), (700, 100)), constant_values=255),
    "thin pen": lambda ink: Image.fromarray(255 - ink).filter(ImageFilter.MaxFilter(5)),
    "yellow on white": lambda ink: np.dstack([ink | 255, ink | 255, 255 - ink]),
    "red on green": lambda ink: np.dstack([ink, 127 - ink // 2, ink * 0]),
    "transparent": lambda ink: Image.fromarray(np.dstack([ink * 0] * 3 + [ink])),
    "palette": lambda ink: Image.fromarray(255 - ink).convert("P"),
    "photo": lambda ink: photograph(ink, np.random.default_rng(1)),
    "on a desk": on_a_desk,
    "pencil, on a desk": lambda ink: on_a_desk(ink // 2),
    "ruled and specked": ruled_and_specked,
}


@pytest.mark.parametrize("form", FORMS)
def test_a_character_is_found_in_any_form(model, form):
    characters = "0478i" if form == "dark on light" else "047"
    assert "".join(model.predict([FORMS[form](drawn(each)) for each in characters])) == characters


def test_a_scan_is_redrawn_like_the_training_images(model):
    (image,) = model.prepare([FORMS["wide margins"](drawn("7"))])
    rows = np.flatnonzero(image.max(axis=1) > 100)
    assert (image.shape, rows[0], rows[-1], image[0, 0]) == ((28, 28), 4, 23, 0)
    assert np.corrcoef(image.ravel(), model.images_[CHARACTERS.index("7")].ravel())[0, 1] > 0.8


def test_images_in_the_training_form_stay_as_they_are_among_scans(model):
    prepared = model.prepare([model.images_[0], 255 - drawn("7"), model.images_[1]])
    np.testing.assert_array_equal(prepared[::2], model.images_[:2])


@pytest.mark.parametrize("grain", [0, 5])
def test_a_blank_page_is_named(model, grain):
    page = np.random.default_rng(0).normal(200, grain, (150, 200)) - np.linspace(0, 40, 200)
    with pytest.raises(ValueError, match=r"Image 1 .* is blank"):
        model.predict([drawn("7"), page.astype(np.uint8)])


def test_a_blank_page_has_its_class_where_blanks_were_trained(model):
    images = np.vstack([model.images_, np.zeros((2, 28, 28), np.uint8)])
    with_blanks = ImageClassifier().fit(images, [*CHARACTERS * 4, "", ""])
    assert list(with_blanks.predict([np.full((90, 70), 255), np.zeros((1, 1)), drawn("4")])) == ["", "", "4"]


def test_the_colour_of_the_ink_is_kept_where_it_tells_classes_apart(model):
    def coloured(ink, channel):
        return 255 - ink[..., None] * (np.arange(3) != channel).astype(np.uint8)

    images = [coloured(image, channel) for channel in (0, 2) for image in model.images_]
    by_colour = ImageClassifier().fit(images, ["red"] * 32 + ["blue"] * 32)
    assert list(by_colour.predict([coloured(drawn("3"), 0), coloured(drawn("3"), 2)])) == ["red", "blue"]
