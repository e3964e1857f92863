"""Writes each frame of an enhanced MR file as a classic image, as a PACS does for an old viewer."""

import copy
import sys
from pathlib import Path

import pydicom


def main() -> None:
    whole = pydicom.dcmread(sys.argv[1])
    shared, frames, pixels = (
        whole.SharedFunctionalGroupsSequence[0],
        whole.PerFrameFunctionalGroupsSequence,
        whole.PixelData,
    )
    del (
        whole.SharedFunctionalGroupsSequence,
        whole.PerFrameFunctionalGroupsSequence,
        whole.NumberOfFrames,
        whole.PixelData,
    )
    whole.SOPClassUID = whole.file_meta.MediaStorageSOPClassUID = pydicom.uid.MRImageStorage
    size = len(pixels) // len(frames)
    for index, frame in enumerate(frames):
        image = copy.deepcopy(whole)
        for macro in [*shared, *frame]:
            if macro.VR == "SQ" and macro.value and not macro.is_private:
                image.update({item.tag: item for item in macro.value[0] if item.VR != "SQ"})
        image.SOPInstanceUID = pydicom.uid.generate_uid()
        image.InstanceNumber = index + 1
        image.add_new("PixelData", "OW", pixels[index * size : (index + 1) * size])
        image.save_as(Path(sys.argv[2]) / f"{index}.dcm")


if __name__ == "__main__":
    main()
