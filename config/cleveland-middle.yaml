# Cleveland Corral, California: the middle station of a slow, seasonal landslide, by day.
# Data: Reid, Brien and LaHusen, USGS, doi:10.5066/P1P9DMFX (CCmiddle_daily_*.csv)
site: {id: cleveland-middle, timezone: "-08:00"}
step: 1d
record:
  date_order: mdy
  shift: 1d                   # a day's median is known only when the day ends
  allow_absent_columns: true  # a replaced sensor has a new column, in another file
sensors:
  - {id: e1, kind: displacement, unit: cm, column: mid_upslope_extensometer_cm_mid_E1}
  - {id: e2a, kind: displacement, unit: cm, column: mid_downslope_extensometer_cm_mid_E2_A}
  - {id: e2b, kind: displacement, unit: cm, column: mid_downslope_extensometer_cm_mid_E2_B}
  - {id: p1, kind: pore_pressure, unit: cm, column: mid_shallow_piezometer_cm_mid_P1}
  - {id: p2, kind: pore_pressure, unit: cm, column: mid_deep_open_tube_piezometer_cm_mid_P2}
  - {id: rain, kind: rain, unit: mm, cumulative: true, column: mid_precipitation_mm_mid_R}
