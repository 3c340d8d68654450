"""Turns what a model raised into text that tells its author what to do."""

from __future__ import annotations

import os
import shlex
import sys
import traceback

_ROOT = os.path.dirname(os.path.dirname(__file__))
_NOT_THE_MODELS = (
    os.path.join(_ROOT, "neso_worker", ""),
    os.path.join(_ROOT, "triton_python_backend_utils", ""),
    "<frozen importlib",
)

_PACKAGE_OF_MODULE = {
    "Crypto": "pycryptodome",
    "PIL": "pillow",
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "fitz": "pymupdf",
    "google": "protobuf",
    "google.protobuf": "protobuf",
    "grpc": "grpcio",
    "jwt": "pyjwt",
    "llama_cpp": "llama-cpp-python",
    "paddle": "paddlepaddle",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
}


class ModelMistake(Exception):
    """The model broke its contract. The text is complete, and needs no traceback."""


def describe(error: BaseException) -> str:
    """For whoever runs the server: the error, then a full traceback."""
    report = traceback.TracebackException.from_exception(error)
    _keep_model_frames(report)
    details = "".join(report.format()).rstrip() if report.stack or isinstance(error, SyntaxError) else ""
    return "\n\n".join(filter(None, [_summary(error), _advice(error), details]))


def describe_to_client(error: BaseException) -> str:
    """As Triton words it: places, innermost first, but no lines of the model's source."""
    frames = _model_frames(traceback.extract_tb(error.__traceback__))
    places = "".join(f"  {frame.filename}({frame.lineno}): {frame.name}\n" for frame in reversed(frames))
    return "\n\n".join(filter(None, [_summary(error), _advice(error), places and f"At:\n{places}"]))


def _summary(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


def _model_frames(stack: traceback.StackSummary) -> list[traceback.FrameSummary]:
    return [frame for frame in stack if not frame.filename.startswith(_NOT_THE_MODELS)]


def _keep_model_frames(report: traceback.TracebackException | None) -> None:
    while report is not None:
        report.stack[:] = _model_frames(report.stack)
        report = report.__cause__ or report.__context__


def _advice(error: BaseException) -> str:
    if isinstance(error, SystemExit):
        return "The model called sys.exit(), which does not stop a server. Raise an exception instead."
    package = _missing_package(error)
    if package is None:
        return ""
    command = shlex.join([sys.executable, "-m", "pip", "install", package])
    return f"To install it for this model's interpreter, run: {command}"


def _missing_package(error: BaseException) -> str | None:
    # Libraries often catch the error, and raise one of their own.
    for link in (error, error.__cause__, error.__context__ if isinstance(error, ImportError) else None):
        if not isinstance(link, ModuleNotFoundError) or link.name is None:
            continue
        if link.name in _PACKAGE_OF_MODULE:
            return _PACKAGE_OF_MODULE[link.name]
        # Installing cannot help when a package is there but lacks a part, or Python was built without one.
        if link.name.isidentifier() and link.name not in getattr(sys, "stdlib_module_names", ()):
            return link.name.replace("_", "-")
    return None
