"""A case is a function that returns what a server did, as JSON. It raises only if it could not find out."""

CASES = {}

PROTOCOLS = ("http", "grpc")
ALL_WAYS = ("http", "json", "grpc", "stream")


def case(over=None, each=None):
    """Registers a function as `module.function[.row][/way]`.

    With `over`, it runs once for each of those ways to send a request, and gets a client of that way in
    place of the server. With `each`, it runs once for each row of that table, and also gets the row.
    """

    def register(function):
        base = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        rows = {base: ()} if each is None else {f"{base}.{label}": (row,) for label, row in each.items()}
        for name, arguments in rows.items():
            for way in over or [None]:
                full_name = f"{name}/{way}" if way else name
                assert full_name not in CASES, full_name
                CASES[full_name] = bind(function, way, arguments)
        return function

    return register


def bind(function, way, arguments):
    return lambda server: function(server.client(way) if way else server, *arguments)


def by_name(*names):
    """A table whose rows are their own labels."""
    return {name: name for name in names}
