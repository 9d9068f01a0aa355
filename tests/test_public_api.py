"""Every line of public_api.txt is a promise: lines may be added, or gain optional arguments."""

import inspect
from pathlib import Path

import nltfast
from nltfast import _cli, datasets, estimators, plot

MODULES = [nltfast, datasets, estimators, plot]


def signature(function):
    given = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in given.parameters.values()]
    return str(inspect.Signature(bare))


def members(name, kind):
    is_estimator = kind.__module__ == estimators.__name__
    bases = [each for each in kind.__mro__ if is_estimator and "nltfast" in each.__module__]
    inherited = [member for base in bases for member in vars(base)]
    for member in dict.fromkeys([*inspect.get_annotations(kind), *vars(kind), *inherited]):
        value = inspect.getattr_static(kind, member, None)
        made_by_users = member == "__init__" and is_estimator
        # scikit-learn adds the set_*_request methods.
        if (made_by_users or not member.startswith("_")) and not member.endswith("_request"):
            yield f"{name}.{member}{signature(value) if inspect.isfunction(value) else ''}"


def surface():
    for module in MODULES:
        for short in module.__all__:
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if inspect.isclass(value):
                yield from (name, *members(name, value))
            else:
                yield name + signature(value)
    for name, command in sorted(_cli.commands.commands.items()):
        for parameter in command.params:
            yield f"nltfast {name} {' '.join(parameter.opts + parameter.secondary_opts)}"


def test_names_and_signatures_are_as_promised():
    promised = Path(__file__).with_name("public_api.txt").read_text().splitlines()
    assert list(surface()) == promised


def test_no_other_module_is_public():
    names = {path.stem for path in Path(nltfast.__file__).parent.iterdir() if path.stem[0] != "_"}
    assert names == {"datasets", "estimators", "plot", "py"}


def test_every_public_function_is_documented():
    for module in MODULES:
        for function in filter(inspect.isfunction, map(vars(module).get, module.__all__)):
            for section in ("Parameters", "Returns", "Examples"):
                assert f"{section}\n---" in inspect.getdoc(function), function.__name__
