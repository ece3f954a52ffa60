"""Finds and runs the monitoring programs, and reads the dashboards' queries as Grafana would send them."""

import functools
import json
import os
import re
import shutil
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest
import support
import yaml
from support import free_port

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ROOT / ".tools"
RULES = ROOT / "dashboards/rules.yml"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in sorted(ROOT.glob("dashboards/*.json"))}


def lacking(name):
    stop = pytest.fail if os.environ.get("FAULTLENS_TEST_NO_SKIPS") == "1" else pytest.skip
    stop(f"{name} is not installed: run .ci/install-tools")


def program(*names):
    """The first of `names` on PATH or in .tools/bin."""
    path = os.pathsep.join((os.environ["PATH"], str(TOOLS / "bin")))
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None) or lacking(names[0])


def output_of(*command, **options):
    result = subprocess.run([*map(str, command)], capture_output=True, text=True, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


# These servers are slow to start, and each look is a query.
eventually = functools.partial(support.eventually, seconds=90, every=0.2)


@contextmanager
def _server(command, directory):
    address = f"127.0.0.1:{free_port()}"
    log = directory / f"{Path(command[0]).name}.log"
    with (
        log.open("w") as sink,
        subprocess.Popen([*command, f"--web.listen-address={address}"], stdout=sink, stderr=sink) as process,
        httpx.Client(base_url=f"http://{address}", timeout=120, trust_env=False) as client,
    ):

        def ready():
            assert process.poll() is None, log.read_text()
            try:
                return client.get("/-/ready").is_success
            except httpx.TransportError:
                return False

        try:
            eventually(ready)
            yield client
        finally:
            process.kill()


@contextmanager
def alertmanager(directory, config):
    (directory / "alertmanager.yml").write_text(yaml.safe_dump(config))
    command = [
        program("alertmanager", "prometheus-alertmanager"),
        f"--config.file={directory / 'alertmanager.yml'}",
        f"--storage.path={directory / 'alertmanager'}",
        "--cluster.listen-address=",
    ]
    with _server(command, directory) as client:
        yield client


@dataclass
class Prometheus:
    client: httpx.Client

    def api(self, path, **parameters):
        body = self.client.get(f"/api/v1/{path}", params=parameters).json()
        assert body["status"] == "success", (body, parameters)
        return body["data"]

    def ask(self, query, *, seconds=600, step=30, end=None, **variables):
        """The labels and values of each series that a panel's query gives, over the last `seconds`."""
        expr = expand(query["expr"], seconds=seconds, step=step, **variables)
        end = end or time.time()
        if query.get("instant"):
            found = self.api("query", query=expr, time=end)["result"]
            return [(series["metric"], [float(series["value"][1])]) for series in found]
        found = self.api("query_range", query=expr, start=end - seconds, end=end, step=step)["result"]
        return [(series["metric"], [float(value) for _, value in series["values"]]) for series in found]

    def shown(self, title, **variables):
        """The number on a tile, or None where it has none."""
        (query,) = panel(title)["targets"]
        found = self.ask(query, **variables)
        return found[0][1][0] if found else None


@contextmanager
def prometheus(directory, config, *flags):
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    command = [
        program("prometheus"),
        f"--config.file={directory / 'prometheus.yml'}",
        f"--storage.tsdb.path={directory / 'prometheus'}",
        "--enable-feature=exemplar-storage",
        *flags,
    ]
    with _server(command, directory) as client:
        yield Prometheus(client)


def panels():
    return [item for board in DASHBOARDS.values() for item in board["panels"] if item["type"] != "row"]


def panel(title):
    return next(item for item in panels() if item["title"] == title)


def promql_queries():
    """Each panel's title, with each of its Prometheus queries."""
    return [(item["title"], query) for item in panels() for query in item["targets"] if "expr" in query]


def expand(text, *, seconds=600, step=30, **chosen):
    """Fill in Grafana's variables. Those that are not chosen are set to All."""
    rate_interval = max(step + 15, 60)
    values = {
        **dict.fromkeys(("job", "provider", "operation", "model"), ".*"),
        **chosen,
        "__range": f"{seconds}s",
        "__rate_interval": f"{rate_interval}s",
        "__rate_interval_ms": str(rate_interval * 1000),
    }
    return re.sub(r"\$(\w+)", lambda match: values[match[1]], text)
