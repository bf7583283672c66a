"""Memory and idle CPU of `slopewatch run`: six sensors at 1 Hz, a relay, MQTT and the archive."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from siren_latency import DOMAIN, terminal

from slopewatch import shipped
from slopewatch.demo.props import embedded_broker

QUIET = {"gauge": 0.0, "wc30": 0.31, "p7": 4.2, "tilt1": 0.52, "ext3": 103.7, "geo": 0.003}


def measure(step, seconds):
    (board, board_name), (relay, relay_name) = terminal(), terminal()
    with tempfile.TemporaryDirectory() as folder, embedded_broker() as port:
        text = shipped.DEMO_SITE.with_name("station.yaml").read_text()
        text = text.replace("/dev/serial/by-id/YOUR-BOARD", board_name).replace("1883", str(port))
        text = text.replace("/dev/serial/by-id/YOUR-RELAY", relay_name).replace(
            "step: 1s", f"step: {step}"
        )
        site = Path(folder, "site.yaml")
        site.write_text(f"{text}state: state\nros: {{domain: {DOMAIN}}}\n")
        command = [Path(sys.executable).with_name("slopewatch"), "run", site]
        station = psutil.Popen(command, stderr=subprocess.DEVNULL)
        for second in range(-15, seconds):
            if second == 0:
                station.cpu_percent()
            jittered = {name: value * random.gauss(1, 1e-3) for name, value in QUIET.items()}
            os.write(board, json.dumps(jittered).encode() + b"\n")
            time.sleep(1)
        share, resident = station.cpu_percent(), station.memory_info().rss
        station.terminate()
        station.wait()
    os.close(relay)
    print(f"station at a step of {step:5} {resident / 1e6:.0f} MB resident, {share:.1f}% of a core")


def main():
    print(f"model file {shipped.MODEL.stat().st_size / 1e3:.0f} kB")
    for step in ("1s", "10min"):
        measure(step, 60)


if __name__ == "__main__":
    main()
