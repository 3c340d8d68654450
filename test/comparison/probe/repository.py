"""Models that cases write into the server's repositories, from a config and a file in `programs`."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from .records import attempt

PROGRAMS = Path(__file__).parent.parent / "programs"


def port(side, name, dims="-1", more="", datatype="INT32"):
    return f'{side} {{ name: "{name}" data_type: TYPE_{datatype} dims: [{dims}] {more} }}\n'


X, Y = port("input", "X"), port("output", "Y")


@dataclass
class Model:
    name: str
    config: str
    program: str = None
    versions: tuple = (1,)
    files: dict = field(default_factory=dict)
    #: The models of an ensemble's steps.
    parts: tuple = ()

    def folder(self, server, repository="models"):
        return Path(server.folder, repository, self.name)

    def install(self, server, repository="models"):
        """Writes it and its parts, if they are not there. Each appears whole, for a server that polls."""
        for part in self.parts:
            part.install(server, repository)
        if not self.folder(server, repository).exists():
            draft = Path(mkdtemp(dir=server.folder))
            for version in self.versions:
                self.write_version(draft / str(version))
            for path, content in {"config.pbtxt": self.config, **self.files}.items():
                (draft / path).parent.mkdir(exist_ok=True)
                (draft / path).write_bytes(content.encode() if isinstance(content, str) else content)
            draft.rename(self.folder(server, repository))

    def write_version(self, folder):
        folder.mkdir()
        if self.program:
            shutil.copy(PROGRAMS / f"{self.program}.py", folder / "model.py")
            # Triton would write a folder of this name, and then take it for a change to the model.
            (folder / "__pycache__").touch()

    def add_version(self, server, version):
        draft = Path(mkdtemp(dir=server.folder), "version")
        self.write_version(draft)
        draft.rename(self.folder(server) / str(version))

    def rewrite_config(self, server):
        draft = Path(server.folder, "config.pbtxt")
        draft.write_text(self.config)
        draft.rename(self.folder(server) / "config.pbtxt")

    def remove(self, server):
        self.folder(server).rename(Path(mkdtemp(dir=server.folder), self.name))

    def load(self, server):
        self.install(server)
        server.client("grpc").stock.load_model(self.name)

    def is_ready(self, server):
        return server.fetch(f"/v2/models/{self.name}/ready").status == 200

    def serve(self, server):
        """Loads it, unless an earlier case has, and gives its name."""
        if not self.is_ready(server):
            self.serve_parts(server)
            self.load(server)
        return self.name

    def serve_parts(self, server):
        for part in self.parts:
            part.serve(server)

    def try_to_load(self, server, fragment=""):
        self.serve_parts(server)
        self.install(server)
        return attempt(fragment, server.client("http").stock.load_model, self.name) or "loaded"

    def states(self, server):
        """Its entries in the index, without the name."""
        entries = [
            entry
            for entry in server.fetch("/v2/repository/index", {}).record()["body"]
            if entry.pop("name") == self.name
        ]
        return sorted(entries, key=lambda entry: entry.get("version", ""))


def python_model(name, config="", ports=X + Y, factor=2, program="recorder", **others):
    parameter = f'parameters {{ key: "factor" value {{ string_value: "{factor}" }} }}\n'
    return Model(name, f'backend: "python"\n{ports}{parameter}{config}\n', program, **others)


@dataclass
class Step:
    model: Model
    inputs: dict
    outputs: dict
    version: int = -1

    def __str__(self):
        maps = [
            f'{side}_map {{ key: "{key}" value: "{value}" }}'
            for side, pairs in (("input", self.inputs), ("output", self.outputs))
            for key, value in pairs.items()
        ]
        return f'step {{ model_name: "{self.model.name}" model_version: {self.version} {" ".join(maps)} }}\n'


def link(model, source="X", target="Y", version=-1):
    """A step that takes only X and gives only Y."""
    return Step(model, {"X": source}, {"Y": target}, version)


def ensemble(name, steps, config="", ports=X + Y, **others):
    text = f'platform: "ensemble"\n{ports}{config}\nensemble_scheduling {{\n{"".join(map(str, steps))}}}\n'
    return Model(name, text, **{"parts": [step.model for step in steps], **others})
