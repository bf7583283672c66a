# San Lorenzo, Puerto Rico: rain and soil water, with nothing that measures movement.
# Data: the SLIDES-PR network, github.com/gabrielcolon32/SlidesPR_Interactive_Map (sanlorenzo_t5minute.dat)
site: {id: san-lorenzo, timezone: America/Puerto_Rico}
step: 5min
sensors:
  - {id: rain, kind: rain, unit: mm, column: Rain_mm_Tot}
  - {id: wc1, kind: soil_moisture, unit: m3/m3, column: wc1_17.5cm}
  - {id: wc2, kind: soil_moisture, unit: m3/m3, column: wc2_35cm}
  - {id: wc3, kind: soil_moisture, unit: m3/m3, column: wc3_52.5cm}
  - {id: wc4, kind: soil_moisture, unit: m3/m3, column: wc4_70cm}
  - {id: suction1, kind: pore_pressure, unit: kPa, column: suction1_17.5cm}
  - {id: suction2, kind: pore_pressure, unit: kPa, column: suction2_35cm}
  - {id: suction3, kind: pore_pressure, unit: kPa, column: suction3_52.5cm}
  - {id: well, kind: water_level, unit: m, column: waterLevel}
  - {id: battery, kind: battery, unit: V, column: BattV_Min}
