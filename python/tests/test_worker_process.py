import sys

import pytest
from conftest import MAIN

IDLE = """
class TritonPythonModel:
    def execute(self, requests):
        pass
"""


@pytest.mark.parametrize(
    ("source", "texts"),
    [
        ("x = 1", ["failed in import", "must define a class named TritonPythonModel"]),
        ("class TritonPythonModel: pass", ["must have a method named execute"]),
        ("def broken(:", ["SyntaxError", "model.py", "def broken(:"]),
        ("sys.exit(3)", ["SystemExit: 3", "sys.exit()"]),
        (
            "import no_such_module",
            [f"{sys.executable} -m pip install no-such-module", "import no_such_module"],
        ),
        ("raise ModuleNotFoundError('gone', name='cv2')", ["-m pip install opencv-python-headless"]),
        (IDLE + "    def initialize(self, args): import absent", ["in initialize", "pip install absent"]),
    ],
)
def test_a_load_error_names_the_model_and_the_mistake(start_worker, source, texts):
    error = start_worker(source).load()
    for text in ["model 'm'", *texts]:
        assert text in error
    assert "neso_worker" not in error and "importlib" not in error


def test_numpy_is_missing(start_worker):
    assert f"{sys.executable} -m pip install numpy" in start_worker(IDLE, ["-S", "-E"]).load()


def test_the_interpreter_is_too_old(start_worker):
    pretend = "import runpy, sys; sys.version_info = (3, 8); runpy.run_path(sys.argv[1], run_name='__main__')"
    assert "needs 3.9 or later" in start_worker(IDLE, ["-c", pretend]).load()


def test_imports_are_isolated_and_leave_no_files(start_worker, tmp_path, monkeypatch):
    libraries = tmp_path / "libraries"
    libraries.mkdir()
    (libraries / "triton_python_backend_utils.py").write_text("raise ImportError('the installed one')")
    (libraries / "library.py").write_text("")
    monkeypatch.setenv("PYTHONPATH", str(libraries))
    worker = start_worker(
        """
import importlib.util, c_python_backend_utils, library, in_model_folder, in_version_folder
from . import sibling
assert __name__ == "1.model"
assert not any(map(importlib.util.find_spec, ["frames", "worker", "wire"]))
"""
        + IDLE
    )
    for path in ("../in_model_folder.py", "in_version_folder.py", "sibling.py"):
        (worker.version / path).write_text("")
    assert worker.load() is None
    assert [path.parent for path in tmp_path.rglob("__pycache__")] == [libraries]
    assert not (MAIN.parent / "__pycache__").exists()


def test_a_backend_serves_a_model_from_its_own_folder(start_worker, tmp_path):
    (tmp_path / "backend").mkdir()
    (tmp_path / "backend" / "helper.py").write_text("")
    (tmp_path / "backend" / "model.py").write_text("import helper\n" + IDLE)
    assert start_worker("raise ValueError").load(model_file=tmp_path / "backend" / "model.py") is None
    assert not list(tmp_path.rglob("__pycache__"))


def test_children_can_import_the_model_but_have_no_sockets(start_worker):
    worker = start_worker("""
        import multiprocessing

        def check():
            pb.Logger.log_info("from a child")
            for descriptor in (3, 4):
                path = f"/proc/self/fd/{descriptor}"
                assert not (os.path.exists(path) and os.readlink(path).startswith("socket"))

        class TritonPythonModel:
            def initialize(self, args):
                assert not os.get_inheritable(3) and not os.get_inheritable(4)
                for method in ("fork", "spawn"):
                    child = multiprocessing.get_context(method).Process(target=check)
                    child.start()
                    child.join()
                    assert child.exitcode == 0, method

            def execute(self, requests):
                pass
    """)
    assert worker.load() is None
    assert not list(worker.version.rglob("__pycache__"))


@pytest.mark.parametrize("closed", ["work", "events"])
def test_it_exits_when_a_socket_closes_during_an_endless_loop(start_worker, closed):
    worker = start_worker("""
        class TritonPythonModel:
            def execute(self, requests):
                requests[0].get_response_sender().send(pb.InferenceResponse())
                while True:
                    pass
    """)
    assert worker.load() is None
    worker.execute(1, 1)
    worker.receive()
    getattr(worker, closed).close()
    assert worker.exit_status() == 0


@pytest.mark.parametrize("kind", ["def", "async def"])
def test_it_exits_after_finalize(start_worker, kind):
    worker = start_worker(f"""
        class TritonPythonModel:
            {kind} execute(self, requests):
                pass

            {kind} finalize(self):
                if "{kind}" == "def":
                    threading.Thread(target=threading.Event().wait).start()
                pb.unload_model("other")
    """)
    assert worker.load() is None
    worker.send("finalize", 9)
    assert "but not during finalize" in worker.receive()[3][1]
    assert worker.exit_status() == 0
