"""Exports a tiny, untrained Keras network with the input of Lu et al.'s models.

Needs keras, tensorflow-cpu and tf2onnx. Writes model.onnx, and expected.txt: Keras's own score for a test pattern.
"""

from pathlib import Path

import keras
import numpy as np

HERE = Path(__file__).parent


def main() -> None:
    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((96, 120, 86, 2)),
            keras.layers.Conv3D(4, 3, strides=3),
            keras.layers.BatchNormalization(scale=False),
            keras.layers.ReLU(),
            keras.layers.MaxPooling3D(3, strides=2),
            keras.layers.Conv3D(4, 3, strides=2, padding="same", activation="relu"),
            keras.layers.AveragePooling3D(2),
            keras.layers.Flatten(),
            keras.layers.Dropout(0.5),
            keras.layers.Dense(1, activation="sigmoid"),
        ]
    )

    # With real maps: wc1 = nibabel.load("wc1.nii.gz").get_fdata(), and the same for mwc1.
    i, j, k = np.indices((121, 145, 121))
    wc1, mwc1 = (i + 2 * j + 3 * k) % 97 / 96, (3 * i + j + 5 * k) % 131 / 100
    batch = np.stack([wc1, mwc1], axis=-1)[None, 12:108, 13:133, 16:102].astype(np.float32)
    (HERE / "expected.txt").write_text(f"{model.predict(batch, verbose=0).item():.7f}\n")

    model.export(str(HERE / "model.onnx"), format="onnx")


if __name__ == "__main__":
    main()
