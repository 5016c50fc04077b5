"""What a sweep found. The analysis works it out, and the sweep's run in MLflow shows it."""

from dataclasses import dataclass, field


@dataclass
class Summary:
    #: The main one comes first.
    metrics: list[str]
    lower_is_better: bool
    #: Each group's count, mean and interval, by the name that it gets as a metric.
    numbers: dict[str, float] = field(default_factory=dict)
    #: Each claim's verdict.
    verdicts: dict[str, str] = field(default_factory=dict)
    #: For a person to read: tables as rows of text with the header first, and the sentences that follow them.
    tables: list[list[list[str]]] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    files: dict[str, bytes] = field(default_factory=dict)
