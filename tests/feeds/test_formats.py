"""Avro, Protobuf and JSON Schema."""

import json
import logging
import random
import ssl
from contextlib import closing
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import Schema as Source
from confluent_kafka.schema_registry import SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from google.protobuf.message_factory import GetMessageClass

from lagrules.agents.registry.client import Schema
from lagrules.agents.registry.descriptors import describe
from lagrules.models.config import Config
from lagrules.models.errors import ConfigError, RegistryError
from tests.feeds.registry import RegistryServer
from tests.feeds.schemas import TIME, avro, gateway, record, serializer
from tests.feeds.test_entries import batches, read
from tests.feeds.test_lanes import GROUP, lane_readings, of_file, published
from tests.kafka.cluster import make_certificates
from tests.simulation.pipeline import Simulation

MS = 1_700_000_000_000
WHEN = datetime.fromtimestamp(MS / 1000, UTC)
PLAIN = record("Reading", time=TIME, station="string", speed="double")
READING = {"time": WHEN, "station": "a", "speed": 0.7}


def test_avro_schemas_evolve(registry):
    decimal = {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 1}
    station = {"type": "enum", "name": "Station", "symbols": ["a", "b"]}

    def written(value, *referenced, **fields):
        schema = record("Reading", **{"time": TIME, "station": "string", "speed": "double"} | fields)
        return avro(registry.client, schema, *referenced)(READING | value)

    values = [
        written({}),
        written({}, speed="float"),
        written({"speed": Decimal("0.7")}, speed=decimal),
        written({"speed": "0.7", "new": 1}, speed=["null", "string"], new="int"),
        written({"mph": 0.7}, speed="double", mph={"type": "double", "aliases": ["kph"]}),
        written({}, time=TIME | {"logicalType": "timestamp-micros"}),
        written({"time": datetime(2023, 11, 14, 23, 13, 20)}, time=TIME | {"logicalType": "local-timestamp-millis"}),
        written({}, station, station="Station"),
        avro(registry.client, record("R", time=TIME, station="string", mph={"type": "double", "aliases": ["speed"]}))(
            READING | {"mph": 0.7}
        ),
        avro(registry.client, [record("Beat", up="boolean"), "Reading"], PLAIN)(READING),
    ]
    assert read(values * 2, registry.options, format="avro", timezone="Europe/Paris") == [("a", MS, 0.7)] * 20
    assert sum("/ids/" in path for path in registry.asked) == len(values), "each schema is asked for once"
    daily = written({"time": date(2023, 11, 14)}, time={"type": "int", "logicalType": "date"})
    assert read([daily], registry.options, format="avro") == [("a", MS // 86_400_000 * 86_400_000, 0.7)]


def test_a_damaged_record_spoils_only_itself(registry):
    sound, rng = avro(registry.client, PLAIN)(READING), random.Random(0)
    unusable = b"\0" + registry.register("x", {"schema": '{"type": "what"}'}).to_bytes(4)
    values = [sound[:-1], sound + b"\0", sound[:3], b"\0\0\0\0\x63", unusable, b'{"time": 1}', b"", None, sound]
    assert [row[:56] for row in read(values, registry.options, format="avro", fields={})] == [
        "undecodable: it is not avro: it is shorter than its sche",
        "undecodable: it is not avro: it is longer than its schem",
        "undecodable: it does not start with a zero byte and a sc",
        "undecodable: the registry has no schema 99; check schema",
        "undecodable: its schema 2 cannot be used: {'type': 'what",
        'undecodable: it looks like JSON: set format = "json"',
        "undecodable: it does not start with a zero byte and a sc",
        "undecodable: it is a tombstone",
        ("b", MS, 0.7),
    ]
    noise = [sound[:5] + rng.randbytes(rng.randint(0, 30)) for _ in range(500)]
    assert read([*noise, sound], registry.options, format="avro", fields={})[500] == ("b", MS, 0.7)


def test_a_framed_record_in_a_json_group(registry):
    schema = json.dumps({"title": "Reading", "type": "object"})
    framed = serializer(JSONSerializer, schema, SchemaRegistryClient(registry.client))(READING | {"time": MS})
    values = [framed, READING | {"time": MS}, avro(registry.client, PLAIN)(READING)]
    advice = "undecodable: it is framed for a schema registry, with schema {}: set [schema_registry] url, and format = "
    assert read(values) == [advice.format(1) + '"json"', ("a", MS, 0.7), advice.format(2) + '"avro" or "protobuf"']
    wrong = 'undecodable: it was written with schema 2: set format = "avro"'
    assert read(values, registry.options) == [("a", MS, 0.7), ("a", MS, 0.7), wrong]


LANE_PROTO = """syntax = "proto3"; package road; import "google/protobuf/wrappers.proto";
enum Station { a = 0; b = 1; }
message Lane { Station station = 1; optional float speed = 2; int32 flow = 3; google.protobuf.DoubleValue mph = 4;
  map<string, double> more = 5; repeated Lane parts = 6; }"""
BATCH_PROTO = """syntax = "proto3"; import "lane.proto"; import "google/protobuf/timestamp.proto";
message Beat {}
message Gateway { message Batch { google.protobuf.Timestamp time = 1; repeated road.Lane d = 2; } }"""


def test_protobuf_registered_as_a_descriptor_or_as_source(registry):
    file = describe(Schema("protobuf", BATCH_PROTO, {"lane.proto": LANE_PROTO}))
    kind = GetMessageClass(file.message_types_by_name["Gateway"].nested_types[0])
    lanes = [{"speed": 0.7, "parts": [{}]}, {"station": "b", "flow": 3, "mph": {"value": 0}, "more": {"x": 2}}]
    client = SchemaRegistryClient(registry.client)
    from_python = serializer(ProtobufSerializer, kind, client)(kind(time=WHEN, d=lanes))
    client.register_schema("lane", Source(LANE_PROTO, "PROTOBUF"))
    id = client.register_schema("in", Source(BATCH_PROTO, "PROTOBUF", [SchemaReference("lane.proto", "lane", 1)]))
    from_java = b"\0" + id.to_bytes(4) + from_python[5:]
    for value, path, speeds in [
        (from_java, "speed", [0.7, None]),
        (from_python, "speed", [0.7, None]),
        (from_python, "flow", [0, 3]),
        (from_python, "mph", [None, 0]),
    ]:
        rows = read(
            [value], registry.options, format="protobuf", records="d", fields={"sensor": "station", "speed": path}
        )
        assert rows == [("a", MS, speeds[0]), ("b", MS, speeds[1])]
    damaged = [from_python[:-1], from_python[:5], from_python[:5] + bytes([2, 18]), from_python[:5] + b"\xff" * 99]
    rows = read(damaged, registry.options, format="protobuf", records="d")
    assert [row.split(": ")[:2] for row in rows] == [["undecodable", "it is not protobuf"]] * 4


def test_flows_in_avro(registry):
    write = avro(registry.client, record("Flow", start=TIME, end=TIME, src_addr="string", dst_port="int"))
    flows = [
        {"start": MS + n * 100, "end": MS + n * 100 + 500, "src_addr": "10.0.0.1", "dst_port": 53} for n in range(50)
    ]
    sections = {"plain": {"topic": "plain"}, "framed": {"topic": "framed", "format": "avro"}}
    with Simulation(schema_registry=registry.options, flows=sections) as site:
        for flow in flows:
            site.send("plain", flow)
            site.send("framed", write(flow))
        for _ in range(3):
            site.wait(4000)
        plain, framed = ([each | {"group": ""} for each in site.records("flow-rules", name)] for name in sections)
        assert not site.rejected()
        assert framed == plain != []


@pytest.mark.parametrize("status", [503, 401, 404])
def test_while_the_registry_is_away_its_records_wait_and_others_go_on(registry, status, caplog):
    readings = list(lane_readings(random.Random(status), 8))
    records = [batch | {"time": batch["time"] * 1000} for batch in batches(readings)]
    old, new = avro(registry.client, gateway()), avro(registry.client, gateway(note=["null", "string"]))
    groups = {"g": GROUP | {"records": "d", "format": "avro"}, "h": GROUP | {"topic": "plain"}}
    with Simulation(schema_registry=registry.options, groups=groups) as site, caplog.at_level(logging.INFO):
        first, *rest = [*map(old, records[:12]), *map(new, records[12:])]
        site.send("in", first)
        site.run()
        registry.away = status
        for value in rest:
            site.send("in", value)
        for reading in readings:
            site.send("plain", reading)
        for _ in range(5):
            site.wait(400)
        assert site.health("h").lag == 0 < site.health("g").lag
        assert f"its records wait, since the schema registry at {registry.options['url']}" in site.health("g").trouble
        assert not site.health("g").silent
        registry.away = None
        site.wait(5)
        site.wait(5)
        assert site.health("g").trouble is None
        for _ in range(3):
            site.wait(400)
        assert not site.rejected()
        site.configure(schema_registry=registry.options, groups={"g": groups["g"]})
        assert published(site) == of_file(site, readings)
        said = [each.getMessage()[:12] for each in caplog.records if each.name.endswith("admission")]
        assert said == ["records wait", "the schema r"]


def test_tls_and_a_login(tmp_path, monkeypatch):
    make_certificates(tmp_path)
    with closing(RegistryServer(tmp_path)) as registry:
        values, options = [avro(registry.client, PLAIN)(READING)], registry.options
        with pytest.raises(ConfigError, match="set LAGRULES_REGISTRY_PASSWORD"):
            read(values, options, format="avro")
        monkeypatch.setenv("LAGRULES_REGISTRY_PASSWORD", "wrong")
        with pytest.raises(RegistryError, match=r"refuses us \(HTTP 401\)"):
            read(values, options, format="avro")
        monkeypatch.setenv("LAGRULES_REGISTRY_PASSWORD", registry.password)
        with pytest.raises(RegistryError, match="a certificate that we do not trust"):
            read(values, options | {"ca_file": None}, format="avro")
        with pytest.raises(ConfigError, match=r"cannot use .*lost\.crt"):
            read(values, options | {"ca_file": tmp_path / "lost.crt"}, format="avro")
        assert read(values, options, format="avro") == [("a", MS, 0.7)]
        registry.socket.context.load_verify_locations(tmp_path / "ca.crt")
        registry.socket.context.verify_mode = ssl.CERT_REQUIRED
        with pytest.raises(RegistryError):
            read(values, options, format="avro")
        mutual = {"certificate_file": tmp_path / "client.crt", "key_file": tmp_path / "client.key"}
        assert read(values, options | mutual, format="avro") == [("a", MS, 0.7)]
    with pytest.raises(RegistryError, match="does not answer"):
        read(values, options, format="avro")


@pytest.mark.parametrize(
    ("registry", "fault"),
    [
        (None, r"groups\.g\.format: avro needs a \[schema_registry\]"),
        ({"url": "registry.example:8081"}, "write it like https://"),
        ({"url": "https://me:secret@registry.example"}, "^[^@]*must hold no login[^@]*$"),
        ({"url": "http://registry.example", "username": "me"}, "would travel in the clear"),
    ],
)
def test_refused_settings(registry, fault):
    with pytest.raises(ConfigError, match=fault):
        Config.parse({"schema_registry": registry, "groups": {"g": GROUP | {"format": "avro"}}})
