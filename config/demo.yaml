# The demo's slope. `slopewatch run config/demo.yaml` plays its last two hours in real time.
site: {id: demo, name: Simulated road cut}
step: 1min
sensors:
  - {id: gauge, kind: rain, unit: mm, driver: &slope {type: simulator, scenario: failure}}
  - {id: wc30, kind: soil_moisture, unit: m3/m3, driver: *slope}
  - {id: p7, kind: pore_pressure, unit: kPa, driver: *slope}
  - {id: tilt1, kind: tilt, unit: deg, driver: *slope}
  - {id: ext3, kind: displacement, unit: mm, driver: *slope}
  - {id: geo, kind: vibration, unit: m/s2, driver: *slope}
