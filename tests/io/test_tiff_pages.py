"""No page of a TIFF file is passed over in silence."""

import numpy as np
import pytest
from PIL import Image, TiffImagePlugin

import nearkin

PAGE = np.arange(48, dtype=np.uint8).reshape(6, 8)


def write(path, subfile_types):
    with TiffImagePlugin.AppendingTiffWriter(path, new=True) as file:
        for kind in subfile_types:
            Image.fromarray(PAGE[::2, ::2] if kind == 1 else PAGE).save(file, "TIFF", tiffinfo={254: kind})
            file.newFrame()
    return path


@pytest.mark.parametrize("subfile_types", [(0, 0), (2, 1, 2)])
def test_several_pages_are_refused(tmp_path, subfile_types):
    with pytest.raises(nearkin.DataError, match="several pages"):
        nearkin.read(write(tmp_path / "scan.tif", subfile_types))


def test_previews_are_no_pages(tmp_path):
    np.testing.assert_array_equal(nearkin.read(write(tmp_path / "scan.tif", (0, 1, 1))).X, [PAGE])
