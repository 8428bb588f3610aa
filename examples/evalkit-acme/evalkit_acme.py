from evalkit import Case, Result, System, hookimpl, line_reader


def to_result(row):
    case = Case(id=row["probe"], input=row["asked"])
    return Result(case, System(row["bot"]), passed=row["nailed_it"], output=row.get("said"))


@hookimpl
def evalkit_readers():
    yield line_reader("acme", to_result, fields=["probe", "bot", "nailed_it"])
