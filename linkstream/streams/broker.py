"""A one-node Apache Kafka for development, fetched by its Maven coordinates."""

import base64
import re
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from platformdirs import user_cache_path

from linkstream.schemas.errors import LinkstreamError

KAFKA_VERSION = "4.4.0"
JARS = user_cache_path("linkstream") / f"kafka-{KAFKA_VERSION}"
POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>linkstream</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <!-- First, so that its version of the logging interface wins over Kafka's. -->
    <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.20</version></dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
  </dependencies>
</project>"""
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.11.0:copy-dependencies"
SMALL_HEAP = ["-Xmx1g", "-XX:+UseSerialGC", "-XX:+UseCompactObjectHeaders"]
JAVA = ["java", *SMALL_HEAP, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{JARS}/*"]


def missing_tool() -> str | None:
    """What this machine lacks to run the broker, if anything."""
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr if shutil.which("java") else ""
    version = re.search(r'version "(\d+)', banner)
    if not version or int(version[1]) < 25:
        return "Java 25 or later"
    return None if JARS.exists() or shutil.which("mvn") else "Maven"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def prepare(port: int, folder: Path, overrides: Mapping[str, object] | None = None) -> list[str]:
    """Fetch the jars and format `folder` where needed. Returns the command that runs the broker."""
    if tool := missing_tool():
        raise LinkstreamError(f"the development broker needs {tool} on the path")
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        raise LinkstreamError(f"cannot listen on port {port}: {error.strerror}. Choose another with --port") from None
    if not JARS.exists():
        _fetch_jars()
    folder.mkdir(parents=True, exist_ok=True)
    config, data = folder / "server.properties", folder.resolve() / "data"
    lines = _properties(port, data) | dict(overrides or {})
    config.write_text("".join(f"{key}={value}\n" for key, value in lines.items()))
    if not (data / "meta.properties").exists():
        cluster = base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        _call("format Kafka's folder", *JAVA, "kafka.tools.StorageTool", "format", f"-t={cluster}", f"-c={config}")
    return [*JAVA, "kafka.Kafka", str(config)]


@contextmanager
def running(port: int, folder: Path, overrides: Mapping[str, object] | None = None) -> Iterator[subprocess.Popen]:
    """A broker in the background, from when it accepts connections until the block ends."""
    command, log = prepare(port, folder, overrides), folder / "broker.log"
    with log.open("a") as sink, subprocess.Popen(command, stdout=sink, stderr=sink, start_new_session=True) as process:
        try:
            while not _accepts(port):
                if process.poll() is not None:
                    raise LinkstreamError(f"Kafka stopped while starting:\n{log.read_text()[-2000:]}")
                time.sleep(0.1)
            yield process
        finally:
            process.kill()


def _accepts(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


def _properties(port: int, data: Path) -> dict[str, object]:
    controller = f"127.0.0.1:{free_port()}"
    return {
        "process.roles": "broker,controller",
        "node.id": 1,
        "listeners": f"PLAINTEXT://127.0.0.1:{port},CONTROLLER://{controller}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "controller.listener.names": "CONTROLLER",
        "controller.quorum.voters": f"1@{controller}",
        "log.dirs": data.as_posix(),
        "auto.create.topics.enable": "false",
        "group.initial.rebalance.delay.ms": 0,
        "offsets.topic.num.partitions": 1,
        "offsets.topic.replication.factor": 1,
        "transaction.state.log.num.partitions": 1,
        "transaction.state.log.replication.factor": 1,
        "transaction.state.log.min.isr": 1,
    }


def _fetch_jars() -> None:
    JARS.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=JARS.parent) as scratch:
        pom, jars = Path(scratch, "pom.xml"), Path(scratch, "jars")
        pom.write_text(POM)
        _call("fetch Apache Kafka", "mvn", "-q", "-B", "-f", str(pom), COPY_JARS, f"-DoutputDirectory={jars}")
        if not JARS.exists():
            jars.rename(JARS)


def _call(purpose: str, *command: str) -> None:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode:
        raise LinkstreamError(f"could not {purpose}:\n{result.stdout[-2000:]}")
