class TritonPythonModel:
    def initialize(self, _args):
        raise RuntimeError("no weights")

    def execute(self, requests):
        return requests
