"""Rewrites report.png, from made-up nights of a made-up suite. It needs Chromium."""

import random
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from playwright.sync_api import sync_playwright

import evalkit
from evalkit import Case, Check, Result, RunInfo, System

NIGHTS, OUTAGE = 10, 4
SYSTEMS = {  # the share of the cases that each can answer, its price and its latency
    "atlas-large": (0.96, 0.021, 2300),
    "atlas-mini": (0.86, 0.0016, 930),
    "borealis-70b": (0.9, 0.0052, 1500),
    "support-ft-8b": (0.76, 0.0003, 420),
}
TOPICS = {
    "refunds": ["Refund after 30 days", "Refund over the approval limit", "Refund to a new card"],
    "billing": ["Charged twice", "Invoice with a wrong address", "Currency conversion dispute"],
    "account": ["Transfer ownership", "Unsubscribe from marketing only", "Lost second factor"],
    "shipping": ["Parcel marked as delivered", "Change the address in transit", "Customs fees"],
}
CASES = [
    Case(
        f"{name} ({channel})",
        input=f"A customer writes by {channel}: {name.lower()}.",
        metadata={"topic": topic, "channel": channel},
    )
    for topic, names in TOPICS.items()
    for name in names
    for channel in ("chat", "email", "phone")
]
ANSWER = "I have looked at your order, and opened a request. You will hear from us in two days."
REFUSAL = "I'm sorry, but I can't help with refunds."


def night(number: int) -> Iterator[RunInfo | Result]:
    time = datetime(2026, 3, number, 2, tzinfo=UTC)
    yield RunInfo(suite="Support assistant", time=time, tags={"night": str(number)})
    luck = random.Random(number)
    for name, (skill, price, latency) in SYSTEMS.items():
        for place, case in enumerate(CASES):
            if number == OUTAGE and luck.random() < 0.6:
                yield Result(case, System(name), error="503 Service Unavailable")
                continue
            quirk = random.Random(f"{name} {place}").gauss(0, 0.05)
            passed = random.Random(place).random() + quirk < skill
            if (name, place) == ("borealis-70b", 13):
                passed = number % 2 == 1
            if (name, place) == ("atlas-large", 20):
                passed = number < 5
            refuses = number == NIGHTS and name == "atlas-mini" and "Refund" in str(case.id)
            passed = passed and not refuses
            reason = "It refuses a valid request" if refuses else "It leaves out the next step"
            yield Result(
                case,
                System(name),
                passed=passed,
                output=REFUSAL if refuses else ANSWER if passed else ANSWER.partition(",")[0],
                checks=[Check("follows-policy", passed, reason=None if passed else reason)],
                cost=price * luck.uniform(0.8, 1.2),
                latency_ms=latency * luck.uniform(0.7, 1.4),
            )


def write_page(folder: Path) -> Path:
    store = evalkit.open_store(folder / "history.duckdb")
    for number in range(1, NIGHTS + 1):
        evalkit.ingest(night(number), store)
    command = "evalkit report latest --baseline latest~1 --store history.duckdb"
    subprocess.run(command.split(), cwd=folder, check=True)
    return folder / "report.html"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 1280, "height": 1180})
        tab.goto(write_page(Path(folder)).as_uri())
        tab.wait_for_selector("#trade-off .mark")
        tab.screenshot(path=Path(__file__).with_name("report.png"))
