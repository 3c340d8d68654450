"""Trains the example model, and writes it and a sample request next to this file.

Run it with `npx tsx scripts/python.ts examples/train_digits.py`, then `npm run format`.

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits" (E. Alpaydin and C. Kaynak,
1998, UCI Machine Learning Repository): 1,797 images of 8 x 8 pixels, each pixel from 0 to 16.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

EXAMPLES = Path(__file__).parent
MODEL_PATH = EXAMPLES / "models" / "digits" / "1" / "model.onnx"
REQUEST_PATH = EXAMPLES / "digit.json"
SEED = 0
DARKEST_PIXEL = 16


def to_onnx(classifier: MLPClassifier) -> onnx.ModelProto:
    weights = {
        # Folding the scaling into the first layer lets clients send raw pixel values.
        "hidden_weights": classifier.coefs_[0] / DARKEST_PIXEL,
        "hidden_bias": classifier.intercepts_[0],
        "output_weights": classifier.coefs_[1],
        "output_bias": classifier.intercepts_[1],
    }
    graph = helper.make_graph(
        [
            helper.make_node("Gemm", ["pixels", "hidden_weights", "hidden_bias"], ["hidden"]),
            helper.make_node("Relu", ["hidden"], ["features"]),
            helper.make_node("Gemm", ["features", "output_weights", "output_bias"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["probabilities"]),
        ],
        "digits",
        [helper.make_tensor_value_info("pixels", TensorProto.FLOAT, ["batch", 64])],
        [helper.make_tensor_value_info("probabilities", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(values.astype(np.float32), name) for name, values in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model


def infer_request(pixels: NDArray[np.float32]) -> str:
    request = {
        "inputs": [
            {"name": "pixels", "datatype": "FP32", "shape": [1, 64], "data": pixels.astype(int).tolist()}
        ],
        "outputs": [{"name": "probabilities", "parameters": {"classification": 3}}],
    }
    return json.dumps(request, indent=2) + "\n"


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    train_images, test_images, train_digits, test_digits = train_test_split(
        images.astype(np.float32), digits, test_size=0.25, stratify=digits, random_state=SEED
    )
    classifier = MLPClassifier(hidden_layer_sizes=[48], max_iter=1000, random_state=SEED)
    classifier.fit(train_images / DARKEST_PIXEL, train_digits)
    onnx.save(to_onnx(classifier), MODEL_PATH)

    (probabilities,) = onnxruntime.InferenceSession(MODEL_PATH).run(None, {"pixels": test_images})
    accuracy = np.mean(probabilities.argmax(axis=1) == test_digits)
    print(f"Accuracy on {len(test_digits)} held-out images: {accuracy:.1%}")

    REQUEST_PATH.write_text(infer_request(test_images[0]))
    print(f"{REQUEST_PATH.name} holds a held-out {test_digits[0]}")


if __name__ == "__main__":
    main()
