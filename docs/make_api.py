"""Write the API reference from the docstrings: make api"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from types import ModuleType

import valuecast
from valuecast import automatic, modelfile, report
from valuecast.settings import Settings

PAGE = Path(__file__).with_name("api.md")
HEADER = """# API reference

`make api` writes this page from the docstrings. Change those, and not the page."""
BASES = {"FeatureMap", "Learner"}
"""These come first in their packages, so that what the others inherit is described under them."""
INTERNAL = {
    "adjustable",
    "as_rows",
    "create_block",
    "check_length",
    "compute_horizon",
    "constant_index",
    "compute_value_bounds",
    "create_chunk_predictor",
    "create_estimate",
    "relabel_grid",
    "explain_rows",
    "fill_columns",
    "format_remedy",
    "from_params",
    "from_tree",
    "get_state",
    "imputed_reward_mask",
    "intercept_at",
    "kind",
    "end_rows",
    "lines",
    "lookahead",
    "outer_ids",
    "positions",
    "predict_uncorrected",
    "restore_state",
    "rule",
    "runs_user_code",
    "select",
    "start",
    "to_tree",
    "trials",
    "from_validated",
    "get_unscaled_mask",
    "with_states",
}
"""Members that are public only so that other modules of the package can use them."""


def list_public_names() -> dict[ModuleType, list[str]]:
    members = (getattr(valuecast, name) for name in valuecast.__all__)
    packages = [valuecast, *filter(inspect.ismodule, members)]
    return {package: package.__all__ for package in packages} | {
        automatic: ["AutomaticValue", "Log", "Seasons", "Trends", "fit_automatic"],
        report: ["Findings", "Input", "Score", "ScoredRows", "write_report"],
        modelfile: ["read"],
    }


def render_page() -> str:
    parts, contents, shown, described = [], [], set(), {}
    for package, names in list_public_names().items():
        titles = []
        for name in sorted(names, key=lambda name: (name not in BASES, name.lower())):
            if callable(item := getattr(package, name)) and item not in shown:
                shown.add(item)
                titles.append(title := f"{package.__name__}.{name}".removeprefix("valuecast."))
                parts += [
                    f"## {title}",
                    _format_call(name, item),
                    _convert_to_markdown(_get_own_docstring(item)),
                ]
                parts += _describe_members(item, title, described) if inspect.isclass(item) else []
        contents.append(f"- `{package.__name__}`: {', '.join(map(_format_link, titles))}")
    shared = ["Every feature map, learner, and model of arrays has these methods:"]
    shared += _describe_members(Settings, "", {})
    return "\n\n".join(filter(None, [HEADER, "\n".join(contents), *shared, *parts])) + "\n"


def _format_link(title: str) -> str:
    return f"[{title.rpartition('.')[2]}](#{title.replace('.', '').lower()})"


def _describe_members(
    cls: type, title: str, described: dict[tuple[type, str], str]
) -> Iterator[str]:
    """A member that an earlier class also has is only named."""
    inherited: dict[str, list[str]] = {}
    seen = set(INTERNAL)
    package_bases = [base for base in cls.__mro__[1:] if base.__module__.startswith("valuecast")]
    for base in [cls, *(base for base in package_bases if base is not Settings)]:
        for name, doc in _list_documented_members(base):
            if name in seen or name.startswith("_"):
                continue
            seen.add(name)
            if (first := described.setdefault((base, name), title)) != title:
                inherited.setdefault(first, []).append(f"`{name}`")
            else:
                member = getattr(cls, name, None)
                call = (
                    _format_signature(member)
                    if inspect.isroutine(member) and callable(member)
                    else ""
                )
                yield f"**`.{name}{call}`** {_convert_to_markdown(doc)}"
    for first, names in inherited.items():
        yield f"As for {_format_link(first)}: {', '.join(names)}."


def _list_documented_members(cls: type) -> Iterator[tuple[str, str]]:
    """Its own fields that a string follows, and then its own methods and properties."""
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(doc))):
                yield name, inspect.cleandoc(doc)
    for node in definition.body:
        if isinstance(node, ast.FunctionDef) and (doc := ast.get_docstring(node)):
            yield node.name, doc


def _get_own_docstring(item: object) -> str:
    return ast.get_docstring(ast.parse(textwrap.dedent(inspect.getsource(item))).body[0]) or ""


def _format_call(name: str, item: object) -> str:
    if inspect.isclass(item) and issubclass(item, Exception | int):
        return f"Derives from {', '.join(f'`{base.__name__}`' for base in item.__bases__)}."
    return f"`{name}{_format_signature(item)}`"


def _format_signature(item: object) -> str:
    """Without annotations, which the docstring says better."""
    fields = dataclasses.fields(item) if dataclasses.is_dataclass(item) else ()
    defaults = {f.name: f.default_factory() for f in fields if callable(f.default_factory)}
    parameters = [
        p.replace(annotation=p.empty, default=defaults.get(p.name, p.default))
        for p in inspect.signature(item).parameters.values()
        if p.name != "self"
    ]
    return re.sub(r"<\w+ '?([\w.]+)[^>]*>", r"\1", str(inspect.Signature(parameters)))


def _convert_to_markdown(doc: str) -> str:
    """Google's sections become lists. Other indented lines are equations, and stay as they are."""

    def convert_section(match: re.Match[str]) -> str:
        entries = re.sub(r"\n {8,}", " ", match[2]).strip().split("\n    ")
        if match[1] in ("Returns", "Yields"):
            return f"{match[1]}: {' '.join(entries)}"
        items = (re.sub(r"^([\w*, ]+):", r"- `\1`:", entry) for entry in entries)
        return "\n".join([f"{match[1]}:", *items])

    return re.sub(
        r"^(Args|Attributes|Raises|Returns|Yields):((?:\n    .*)+)",
        convert_section,
        doc,
        flags=re.M,
    )


if __name__ == "__main__":
    PAGE.write_text(render_page(), "utf-8")
