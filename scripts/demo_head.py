"""Writes Colin27 at a natural size.

demo_head.py CH2 OUT

The published image was enlarged to fit MNI's template. Only its header changes here, and no voxel.
"""

import sys
from pathlib import Path

import nibabel as nib
import numpy as np

# It gives the head the intracranial volume of an average man of the cohort.
VOXEL_MM = 0.92


def main(source: Path, out: Path) -> None:
    image = nib.Nifti1Image.from_filename(source)
    affine = np.diag([VOXEL_MM] * 3 + [1]) @ image.header.get_best_affine()
    head = nib.Nifti1Image(np.asanyarray(image.dataobj), affine)
    head.header.set_xyzt_units("mm")
    head.set_qform(affine, "scanner")
    head.set_sform(affine, "scanner")
    head.to_filename(out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
