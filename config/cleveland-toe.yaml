# Cleveland Corral, California: the toe, by day.
# Data: Reid, Brien and LaHusen, USGS, doi:10.5066/P1P9DMFX (CCtoe_daily_*.csv)
# The rain gauge, p1 and p2 are at the middle station: add CCmiddle_daily_*.csv to use them.
site: {id: cleveland-toe, timezone: "-08:00"}
step: 1d
record: {date_order: mdy, shift: 1d, allow_absent_columns: true}
sensors:
  - {id: e3, kind: displacement, unit: cm, column: toe_downslope_extensometer_cm_toe_E3}
  - {id: e4a, kind: displacement, unit: cm, column: toe_west_extensometerA_cm_toe_E4_A}
  - {id: e4b, kind: displacement, unit: cm, column: toe_west_extensometerB_cm_toe_E4_B}
  - {id: e5a, kind: displacement, unit: cm, column: toe_extensometerA_cm_toe_E5_A}
  - {id: e5b, kind: displacement, unit: cm, column: toe_extensometerB_cm_toe_E5_B}
  - {id: e5c, kind: displacement, unit: cm, column: toe_extensometerC_cm_toe_E5_C}
  - {id: p7a, kind: pore_pressure, unit: cm, column: toe_shallow_piezometerA_cm_toe_P7_A}
  - {id: p7b, kind: pore_pressure, unit: cm, column: toe_shallow_piezometerB_cm_toe_P7_B}
  - {id: p1, kind: pore_pressure, unit: cm, column: mid_shallow_piezometer_cm_mid_P1}
  - {id: p2, kind: pore_pressure, unit: cm, column: mid_deep_open_tube_piezometer_cm_mid_P2}
  - {id: rain, kind: rain, unit: mm, cumulative: true, column: mid_precipitation_mm_mid_R}
