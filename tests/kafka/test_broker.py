import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from lagrules.broker.processes import LOOPBACK, free_port

pytestmark = pytest.mark.kafka
COMMAND = [sys.executable, "-m", "lagrules", "broker"]


def hear_signals():
    """Tests that run under `nohup`, or as a background job, would pass on that these are ignored."""
    for number in signal.SIGHUP, signal.SIGINT:
        signal.signal(number, signal.SIG_DFL)


def start(port, directory):
    command = [*COMMAND, "--port", str(port), "--dir", directory]
    process = psutil.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=hear_signals)
    assert any("Kafka is ready" in line for line in process.stderr)
    return process


def ended(processes):
    def alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return any(not any(map(alive, psutil.wait_procs(processes, 0.2)[1])) for _ in range(150))


def test_it_keeps_to_loopback_keeps_its_data_and_leaves_no_process(tmp_path):
    directory, port = tmp_path / "a folder, é", free_port()
    process = start(port, directory)
    try:
        children = process.children(recursive=True)
        listening = [c.laddr for child in children for c in child.net_connections() if c.status == "LISTEN"]
        assert len(listening) == 2
        assert all(address.ip.endswith(LOOPBACK) for address in listening)
        for codec in "lz4", "snappy", "zstd":
            producer = Producer({"bootstrap.servers": f"{LOOPBACK}:{port}", "compression.type": codec})
            producer.produce("kept", codec * 100)
            assert producer.flush(60) == 0
        del producer
    finally:
        process.send_signal(signal.SIGHUP)
    assert process.wait(60) == 0
    assert ended(children)

    process = start(port := free_port(), directory)
    try:
        children = process.children(recursive=True)
        consumer = Consumer({"bootstrap.servers": f"{LOOPBACK}:{port}", "group.id": "reader"})
        consumer.assign([TopicPartition("kept", 0, 0)])
        assert [message.value()[:3] for message in consumer.consume(3, 60)] == [b"lz4", b"sna", b"zst"]
        consumer.close()
    finally:
        process.kill()
    assert ended(children)


def test_a_port_in_use_is_named(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as taken:
        port = str(taken.getsockname()[1])
        done = subprocess.run([*COMMAND, "--port", port], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2
    assert f"{port} (address already in use); choose another with --port" in done.stderr


def test_without_java_it_says_how_to_get_it(tmp_path):
    environment = os.environ | {"PATH": str(tmp_path), "JAVA_HOME": ""}
    command = [*COMMAND, "--port", str(free_port())]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    assert "needs Java 17 or newer" in done.stderr
