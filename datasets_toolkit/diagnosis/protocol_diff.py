"""Attributes the mAP difference between two protocols to their rules, changing one at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from datasets_toolkit.evaluation import pipeline
from datasets_toolkit.evaluation.image_category_pairs import ImageCategoryPairs
from datasets_toolkit.evaluation.protocols import UNLIMITED_DETECTIONS, Protocol
from datasets_toolkit.schema import Dataset, Detections, Problem, group_problems
from datasets_toolkit.schema.flatten import HtmlTablesMixin
from datasets_toolkit.schema.geometries import Task
lazy from datasets_toolkit.schema.catalogue import diagnosis as catalogue


class Step(NamedTuple):
    """The effect of changing one protocol rule.

    Attributes:
        rule: The rule's name, such as "interpolation".
        before: Its setting in the source protocol, such as "11-point".
        after: Its setting in the target protocol.
        ap: The mAP with this rule and all previous ones changed.
        change: `ap` minus the mAP before this step.
    """

    rule: str
    before: str
    after: str
    ap: float
    change: float


@dataclass(frozen=True, repr=False, kw_only=True)
class Explanation(HtmlTablesMixin):
    """The result of `explain`: how each protocol rule changes mAP.

    The changes sum to `against_ap - ap`. Rules interact, so each change depends on the order.

    Attributes:
        protocol: The name of the source protocol.
        ap: The mAP under the source protocol.
        against: The name of the target protocol.
        steps: One step for each rule that differs, in the order of application.
        problems: The warnings and notices from loading the inputs.

    Examples:
        The two VOC protocols differ only in their interpolation:

        >>> explanation = dtk.explain(
        ...     "fixtures/example/VOC2007",
        ...     "fixtures/example/results",
        ...     protocol="voc2007",
        ...     against="voc2012",
        ... )
        >>> [step.rule for step in explanation.steps]
        ['interpolation']
        >>> explanation.steps[0].change == explanation.against_ap - explanation.ap
        True
    """

    protocol: str
    ap: float
    against: str
    steps: tuple[Step, ...]
    problems: tuple[Problem, ...]

    @property
    def against_ap(self) -> float:
        """The mAP under the target protocol."""
        return self.steps[-1].ap if self.steps else self.ap

    def to_dict(self) -> dict[str, Any]:
        """Return the value of `explanation` in the output of `dtk eval --explain --json`."""
        return {
            "protocol": self.protocol,
            "AP": self.ap,
            "against": self.against,
            "against_AP": self.against_ap,
            "steps": [
                {"rule": rule, "before": before, "after": after, "AP": ap, "change": change}
                for rule, before, after, ap, change in self.steps
            ],
        }

    def __repr__(self) -> str:
        ap_text = f"{self.protocol} {self.ap:.4f} to {self.against} {self.against_ap:.4f}"
        change_text = "".join(f", {step.rule} {step.change:+.4f}" for step in self.steps)
        return f"<Explanation: {ap_text}{change_text}>"


class ProtocolRule(NamedTuple):
    """The fields of `Protocol` that change in one step.

    Attributes:
        field_names: The names of the fields.
        format_setting: Formats their values for `Step.before` and `Step.after`.
    """

    field_names: tuple[str, ...]
    format_setting: Callable[[Protocol], str]


def _format_matching(protocol: Protocol) -> str:
    return "best free object" if protocol.matching == "best-free" else "best object only"


def _format_tie_breaking(protocol: Protocol) -> str:
    return f"by {protocol.score_ties}, {'last' if protocol.last_wins_ties else 'first'} box"


def _format_max_detections(protocol: Protocol) -> str:
    if protocol.image_cap != UNLIMITED_DETECTIONS:
        return f"{protocol.image_cap} per image"
    max_detections = protocol.caps[-1]
    return "none" if max_detections == UNLIMITED_DETECTIONS else f"{max_detections} per class"


def _format_area_range(protocol: Protocol) -> str:
    _, low, high = protocol.area_ranges[0]
    return "any" if low < 0 else f"{low:g} to {high:g}"


def _make_boolean_rule(field_name: str, true_text: str, false_text: str) -> ProtocolRule:
    return ProtocolRule(
        (field_name,), lambda protocol: true_text if getattr(protocol, field_name) else false_text
    )


# In the order of application. The names and the formatted settings are values in the JSON output.
RULES = {
    "interpolation": ProtocolRule(
        ("interpolation", "recall_points", "precision_guard"),
        lambda protocol: protocol.interpolation_text,
    ),
    "difficult objects": _make_boolean_rule("ignores_difficult", "ignored", "counted"),
    "crowds": _make_boolean_rule("ignores_crowds", "ignored", "counted"),
    "verified classes": ProtocolRule(
        ("federation",), lambda protocol: protocol.federation or "all"
    ),
    "matching": ProtocolRule(("matching",), _format_matching),
    "ties": ProtocolRule(("score_ties", "last_wins_ties"), _format_tie_breaking),
    "small objects": _make_boolean_rule("eases_small_objects", "lower threshold", "same threshold"),
    "caps": ProtocolRule(("caps", "image_cap"), _format_max_detections),
    "areas": ProtocolRule(("area_ranges",), _format_area_range),
    "thresholds": ProtocolRule(("iou_thresholds",), lambda protocol: protocol.thresholds_text),
}


def diff_protocols(
    truth: Dataset,
    detections: Detections,
    source_protocol: Protocol,
    task: Task,
    blacklist: ImageCategoryPairs | None,
    target_protocol: Protocol,
    problems: tuple[Problem, ...],
) -> Explanation:
    """Change one rule at a time from `source_protocol` to `target_protocol`, and re-evaluate.

    The IoU thresholds change last, so every other rule is measured at the source's thresholds.

    Args:
        truth: The ground truth.
        detections: The detections, joined to `truth`.
        source_protocol: The protocol before the first step.
        task: The geometry to evaluate.
        blacklist: The (image, class) pairs to exclude, if any.
        target_protocol: The protocol after the last step.
        problems: The problems to store in the result.

    Returns:
        The explanation.

    Raises:
        UsageError: If either protocol is `imagenet-loc` (`no-explanation`).
    """
    if "imagenet-loc" in (source_protocol.name, target_protocol.name):
        raise catalogue.EXPLANATION_UNAVAILABLE.make_error()

    def compute_ap(protocol: Protocol) -> float:
        return pipeline.run_pipeline(truth, detections, protocol, task, blacklist).metrics["AP"]

    protocol, steps = source_protocol, []
    source_ap = previous_ap = compute_ap(source_protocol)
    for rule_name, (field_names, format_setting) in RULES.items():
        target_values = {name: getattr(target_protocol, name) for name in field_names}
        next_protocol = replace(protocol, **target_values)
        if next_protocol != protocol:
            ap = compute_ap(next_protocol)
            before, after = format_setting(protocol), format_setting(next_protocol)
            if before != after or ap != previous_ap:
                steps.append(Step(rule_name, before, after, ap, ap - previous_ap))
            protocol, previous_ap = next_protocol, ap
    return Explanation(
        protocol=source_protocol.name,
        ap=source_ap,
        against=target_protocol.name,
        steps=tuple(steps),
        problems=group_problems(problems),
    )
