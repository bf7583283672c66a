# A station to start from: one board that prints a JSON line each second, a relay and a broker.
#   {"gauge": 12.4, "wc30": 0.31, "p7": 4.2, "tilt1": 0.52, "ext3": 103.7, "geo": 0.003}
site: {id: north-cut, name: North cut}
step: 1s
sensors:
  - id: gauge
    kind: rain
    unit: mm
    cumulative: true
    driver: &board {type: serial, port: /dev/serial/by-id/YOUR-BOARD, baud: 115200}
  - {id: wc30, kind: soil_moisture, unit: m3/m3, driver: *board}
  - {id: p7, kind: pore_pressure, unit: kPa, driver: *board}
  - {id: tilt1, kind: tilt, unit: deg, driver: *board}
  - {id: ext3, kind: displacement, unit: mm, driver: *board}
  - {id: geo, kind: vibration, unit: m/s2, driver: *board}
sirens:
  - {type: serial_relay, port: /dev/serial/by-id/YOUR-RELAY}
mqtt: {host: 127.0.0.1, port: 1883}
