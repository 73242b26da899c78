"""Nodes, with their cpus and environments."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import select, update

from benchfleet.agent.formats.entry import KnownCpu, KnownDevice
from benchfleet.agent.machine import model
from benchfleet.agent.measure.placement import usable_cores
from benchfleet.agent.names import MAX_NAME
from benchfleet.kernels.gpu.names import adapters_in
from benchfleet.kernels.vector.target import Unsupported
from benchfleet.orchestrator.records import Mode, NodeRecord
from benchfleet.orchestrator.store import leases
from benchfleet.orchestrator.store.database import (
    Transaction,
    batches,
    id_of,
    insert_missing,
    now,
)
from benchfleet.orchestrator.store.models import Cpu, CpuFeature, Device, Environment, Node


@dataclass(frozen=True)
class MachineIds:
    node: int
    cpu: int | None
    environment: int | None


def cpu_id(transaction: Transaction, cpu: model.Cpu | KnownCpu) -> int:
    found = id_of(
        transaction, Cpu, {"key": cpu.key}, arch=cpu.arch, name=cpu.name, core_types=[], flags=[]
    )
    if isinstance(
        cpu, model.Cpu
    ):  # A probe knows more than an imported file, which may have come first.
        transaction.execute(
            update(Cpu)
            .filter_by(id=found)
            .values(
                microarchitecture=cpu.microarchitecture,
                cores=cpu.cores or None,
                core_types=[asdict(one) for one in cpu.core_types],
                flags=list(cpu.flags),
            )
        )
    rows = [{"cpu_id": found, "feature": feature} for feature in cpu.features]
    insert_missing(transaction, CpuFeature, rows)
    return found


def device_id(transaction: Transaction, machine: model.Machine, setting: str) -> int | None:
    """Of the adapters that a case's `device` names. None for the CPU, or if one is lacking."""
    try:
        used = adapters_in(setting, machine.adapters)
    except Unsupported:
        return None
    if not used:
        return None
    key, name, kind = (
        "+".join(getattr(it, part) for it in used) for part in ("key", "name", "kind")
    )
    return id_of(transaction, Device, {"key": key}, name=name, kind=kind)


def known_device_id(transaction: Transaction, device: KnownDevice) -> int:
    """Return the id of a device that a file names: by its key, or else by its name."""
    by_name = select(Device.key).filter_by(name=device.name).order_by(Device.id)
    key = device.key or transaction.scalar(by_name) or f"named {device.name}"[:MAX_NAME]
    return id_of(transaction, Device, {"key": key}, name=device.name, kind="unknown")


def environment_id(transaction: Transaction, facts: Mapping[str, str]) -> int:
    key = hashlib.sha256(json.dumps(dict(facts), sort_keys=True).encode()).hexdigest()[:16]
    return id_of(transaction, Environment, {"key": key}, facts=dict(facts))


def environment(transaction: Transaction, number: int | None) -> Mapping[str, str]:
    return transaction.get_one(Environment, number).facts if number else {}


def register(transaction: Transaction, name: str, machine: model.Machine) -> MachineIds:
    """Note what a node is now."""
    ids = MachineIds(
        id_of(transaction, Node, {"name": name}),
        cpu_id(transaction, machine.cpu),
        environment_id(transaction, machine.environment),
    )
    transaction.execute(
        update(Node)
        .filter_by(id=ids.node)
        .values(
            cpu_id=ids.cpu,
            environment_id=ids.environment,
            os=machine.os,
            memory_bytes=machine.memory_bytes,
            usable_cores={it: usable_cores(machine, it) for it in {c.role for c in machine.cores}},
            numa_nodes=len({core.numa_node for core in machine.cores}),
            gpus=[it.name for it in machine.gpus],
            seen_at=now(transaction),
        )
    )
    return ids


def join_fleet(
    transaction: Transaction, name: str, labels: Mapping[str, str], allow_projects: bool
) -> None:
    changes = {
        "in_fleet": True,
        "online": True,
        "labels": dict(labels),
        "allow_projects": allow_projects,
    }
    transaction.execute(update(Node).filter_by(name=name).values(changes))


def mark_offline(transaction: Transaction, names: Sequence[str] | None = None) -> None:
    """Those nodes, or all."""
    going = update(Node).filter_by(online=True).values(online=False, seen_at=now(transaction))
    if names is None:
        transaction.execute(going)
    for batch in batches(names or ()):
        transaction.execute(going.where(Node.name.in_(batch)))


def set_mode(transaction: Transaction, name: str, mode: Mode) -> None:
    transaction.execute(update(Node).filter_by(name=name).values(mode=mode))


def resting(transaction: Transaction) -> dict[str, Mode]:
    rows = transaction.execute(select(Node.name, Node.mode).where(Node.mode != Mode.ACTIVE))
    return {name: Mode(mode) for name, mode in rows}


def cpu_features(transaction: Transaction) -> dict[str, frozenset[str]]:
    """By the cpu's key."""
    features = defaultdict(set)
    for key, feature in transaction.execute(select(Cpu.key, CpuFeature.feature).join(CpuFeature)):
        features[key].add(feature)
    return {key: frozenset(found) for key, found in features.items()}


def get(transaction: Transaction, name: str) -> NodeRecord:
    return list_nodes(transaction, name)[0]


def list_nodes(transaction: Transaction, only: str | None = None) -> list[NodeRecord]:
    features, watched = cpu_features(transaction), leases.holder(transaction, leases.FLEET)
    query = (
        select(Node, Cpu, Environment.facts).select_from(Node).outerjoin(Cpu).outerjoin(Environment)
    )
    query = query if only is None else query.where(Node.name == only)
    return [
        NodeRecord(
            id=node.id,
            name=node.name,
            cpu=cpu.key if cpu else None,
            cpu_name=cpu.name if cpu else None,
            arch=cpu.arch if cpu else None,
            features=features.get(cpu.key if cpu else "", frozenset()),
            core_types=tuple(cpu.core_types) if cpu else (),
            cores=cpu.cores if cpu else None,
            usable_cores=node.usable_cores,
            numa_nodes=node.numa_nodes,
            os=node.os,
            memory_bytes=node.memory_bytes,
            labels=node.labels,
            environment=facts or {},
            in_fleet=node.in_fleet,
            online=node.online and watched is not None,
            mode=Mode(node.mode),
            seen_at=node.seen_at,
            allow_projects=node.allow_projects,
            gpus=tuple(node.gpus),
        )
        for node, cpu, facts in transaction.execute(query.order_by(Node.name))
    ]
