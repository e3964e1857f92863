"""Exports two tiny, untrained PyTorch networks as an ensemble.

Needs torch, onnx and onnxscript. Writes fold1.onnx, fold2.onnx, and expected.txt: PyTorch's own mean score for a
test pattern.
"""

from pathlib import Path

import numpy as np
import torch
from torch import nn

HERE = Path(__file__).parent


def network() -> nn.Module:
    model: nn.Module = nn.Sequential(
        nn.Conv3d(2, 4, 3, stride=3),
        nn.BatchNorm3d(4),
        nn.ReLU(),
        nn.MaxPool3d(2),
        nn.Conv3d(4, 4, 3, stride=2, padding=1),
        nn.ReLU(),
        nn.AvgPool3d(2),
        nn.Flatten(),
        nn.Linear(4 * 4 * 5 * 3, 2),
    )
    return model.eval()


def main() -> None:
    torch.manual_seed(1)

    # With real maps: wc1 = nibabel.load("wc1.nii.gz").get_fdata(), and the same for mwc1.
    i, j, k = np.indices((121, 145, 121))
    wc1, mwc1 = (i + 2 * j + 3 * k) % 97 / 96, (3 * i + j + 5 * k) % 131 / 100
    batch = torch.tensor(np.stack([mwc1, wc1])[None, :, 12:108, 13:133, 16:102], dtype=torch.float32)

    scores = []
    for fold in (1, 2):
        model = network()
        scores.append(model(batch).softmax(dim=1)[0, 1].item())
        program = torch.onnx.export(model, (batch,), dynamo=True)
        assert program is not None
        # The exporter notes each node's source file, which would publish this computer's paths.
        for node in program.model.graph:
            node.metadata_props.clear()
        program.save(HERE / f"fold{fold}.onnx", external_data=False)
    (HERE / "expected.txt").write_text(f"{np.mean(scores):.7f}\n")


if __name__ == "__main__":
    main()
