"""Renders the pages of the Python interface and of results from signatures and Google-style docstrings."""

import dataclasses
import inspect
import re
import textwrap
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import griffe

import vclcli
from scripts.reference.markdown import code_block, table
from vclcli import extend

# The other methods of these classes serve the verbs, and may change.
PUBLIC_METHODS = {
    "VideoModel": ["abilities", "trained_on", "embed", "clips", "embed_text", "embed_audio", "classify"],
    "Searcher": ["query", "add", "remove", "close"],
    "Tracker": ["update"],
}
EXTEND_METHODS = {
    "Method": ["step", "parameter_groups"],
    "Settings": ["unused_keys"],
    "ContrastOptions": ["build_head", "build_loss"],
    "ClipOptions": ["build_sampler"],
    "Sampler": ["starts", "sample_masks"],
    "Batch": ["flat_clips", "flat_samples", "shape"],
    "ClipEncoder": ["encode", "compute_grid"],
    "Backbone": ["forward_features"],
    "Loss": ["compute_loss", "compute_similarities"],
    "Augmentation": ["apply"],
    "MomentumOptions": ["compute_momentum", "build_queue"],
    "MomentumEncoder": ["forward", "ema_update", "init_running_stats"],
    "FeatureQueue": ["enqueue"],
    "BankOptions": ["build_bank"],
    "MemoryBank": ["build_pairing", "update"],
    "Pairing": ["within", "across", "marked", "with_negatives"],
    "Run": ["fitted"],
}
# What `--json` prints for each command. A list stands for one object a line.
JSON_OF_COMMAND = {
    "prepare": "PrepareResult",
    "pretrain": "PretrainResult",
    "pretrain --sweep": ["PretrainResult"],
    "retrieve": "RecallResult",
    "retrieve --query, --like, --text or --audio": ["Match"],
    "finetune": "FinetuneResult",
    "predict": ["Prediction"],
    "serve": "ServerInfo",
    "cut": ["CutClip"],
    "localize": ["SoundSource"],
    "localize --truth": "LocalizationScore",
    "track": "TrackingResult",
    "track --rows": ["TrackRow"],
    "compare": ["ComparedRun"],
    "visualize": "Visualization",
    "embed": "EmbedSummary",
    "export": "ExportResult",
    "info VIDEO": "VideoInfo",
    "info DATA": "DataInfo",
    "info RUN": "RunInfo",
    "bench": "BenchResult",
    "dedupe": ["Duplicate"],
    "demo": "DemoResult",
    "demo localize": "LocalizeDemoResult",
    "demo track": "TrackDemoResult",
}
PUBLIC = {name: getattr(vclcli, name) for name in sorted(vclcli.__all__) if not name.startswith("_")}
RESULTS = {
    name: value
    for name, value in PUBLIC.items()
    if inspect.isclass(value) and name not in PUBLIC_METHODS and not issubclass(value, Exception)
}


def render_results() -> Iterator[str]:
    yield "# Results and JSON"
    yield (
        "Each Python function returns one of the classes below, and `--json` prints the same fields. Every "
        "class can be imported from `vclcli`. In JSON, a path is a string, and `None` is `null`."
    )
    rows = []
    for command, result in JSON_OF_COMMAND.items():
        if isinstance(result, list):
            rows.append([f"`vcl {command}`", f"One {_link_result(result[0])} a line"])
        else:
            rows.append([f"`vcl {command}`", _link_result(result)])
    rows.append(["`vcl recipes`", "The `name`, `description`, `verb` and `text` of one recipe a line"])
    yield table(["Command", "What `--json` prints"], rows)
    for name, result_class in RESULTS.items():
        yield f"## {name}"
        yield from _render_result(result_class)


def render_python() -> Iterator[str]:
    yield "# Python reference"
    yield (
        "These are the public names of `vclcli` and `vclcli.extend`. The functions return "
        "[result classes](results.md), which are public too, as is `vclcli.__version__`. A path may be a "
        "string or a `Path`."
    )
    yield "## Functions"
    for name, value in PUBLIC.items():
        if inspect.isfunction(value):
            yield f"### {name}"
            yield from _render_function(f"vclcli.{name}", value)
    yield "## Classes"
    for name, value in PUBLIC.items():
        if inspect.isclass(value) and name not in RESULTS:
            yield from _render_class(name, value, PUBLIC_METHODS.get(name, []))
    yield "## vclcli.extend"
    yield "[Extending vcl](../extending.md) shows how these fit together."
    for name in extend.__all__:
        value = getattr(extend, name)
        if inspect.isclass(value):
            yield from _render_class(name, value, EXTEND_METHODS.get(name, []))
        else:
            yield f"### {name}"
            yield from _render_function(name, value)


def _render_result(result_class: type) -> Iterator[str]:
    descriptions = {}
    for section in _parse_docstring(result_class):
        if section.kind == "text":
            yield section.value
        elif section.kind == "attributes":
            descriptions = {each.name: each.description for each in section.value}
    types = inspect.get_annotations(result_class)
    if dataclasses.is_dataclass(result_class):
        types = {field.name: field.type for field in dataclasses.fields(result_class)}
    undescribed = types.keys() - descriptions.keys()
    assert not undescribed, f"{result_class.__name__} does not describe its fields {sorted(undescribed)}."
    rows = [[f"`{name}`", _format_type(types.get(name, "")), text] for name, text in descriptions.items()]
    yield table(["Field", "Type", "Description"], rows)


def _render_class(name: str, value: type, methods: list[str]) -> Iterator[str]:
    yield f"### {name}"
    sections = _parse_docstring(value)
    if any(section.kind == "parameters" for section in sections):
        yield code_block("text", [_format_signature(name, value)])
    yield from _render_sections(sections)
    for method_name in methods:
        method = getattr(value, method_name)
        yield f"#### {name}.{method_name}"
        if isinstance(method, property | cached_property):
            yield from _render_sections(_parse_docstring(method))
        else:
            yield from _render_function(method_name, method)


def _render_function(name: str, function: Callable[..., Any]) -> Iterator[str]:
    sections = _parse_docstring(function)
    arguments = [each for section in sections if section.kind == "parameters" for each in section.value]
    described = {each.name.lstrip("*") for each in arguments}
    undescribed = inspect.signature(function).parameters.keys() - described - {"self"}
    assert not undescribed, f"{name} does not describe its arguments {sorted(undescribed)}."
    yield code_block("text", [_format_signature(name, function)])
    yield from _render_sections(sections)


def _render_sections(sections: list[Any]) -> Iterator[str]:
    for section in sections:
        if section.kind == "text":
            yield section.value
        elif section.kind in ("parameters", "attributes"):
            heading = "Argument" if section.kind == "parameters" else "Attribute"
            yield table(
                [heading, "Description"], [[f"`{each.name}`", each.description] for each in section.value]
            )
        elif section.kind == "returns":
            yield "**Returns:** " + " ".join(each.description for each in section.value)
        elif section.kind == "raises":
            yield from (f"**Raises `{each.annotation}`:** {each.description}" for each in section.value)
        else:
            raise ValueError(f"The reference does not render docstring sections of the kind {section.kind}.")


def _parse_docstring(value: object) -> list[Any]:
    assert value.__doc__, f"{value} has no docstring."
    options = {"warnings": False, "returns_multiple_items": False, "returns_named_value": False}
    return griffe.Docstring(inspect.cleandoc(value.__doc__)).parse("google", **options)


def _format_signature(name: str, function: Callable[..., Any]) -> str:
    """Returns the call without type annotations, which would bury the names."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return "\n    ".join(textwrap.wrap(f"{name}{inspect.Signature(parameters)}", 90))


def _format_type(annotation: object) -> str:
    """Returns the type without module names, so that it reads the same on every Python version."""
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    if "ndarray" in text or "NDArray" in text:
        return "array"
    text = re.sub(r"ForwardRef\('(\w+)'.*?\)", r"\1", text)
    text = re.sub(r"^(?:typing\.)?Optional\[(.*)\]$", r"\1 | None", text)
    text = re.sub(r"(?:\w+\.)+(\w+)", r"\1", text).replace("'", "").replace(" | ", " or ")
    for name in re.findall(r"\w+", text):
        if name in RESULTS:
            return f"[`{text}`](#{name.lower()})"
    return f"`{text}`" if text else ""


def _link_result(name: str) -> str:
    assert name in RESULTS, f"{name} is not a public result class."
    return f"[`{name}`](#{name.lower()})"
