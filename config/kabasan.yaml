# Mount Kaba-san, Japan: a hillslope sprinkled until it failed, 24,627 s into the record.
# Data: Reid and Ochiai, USGS, doi:10.5066/P18XMZPC (Japan_exp_complete_period_data.csv)
site: {id: kabasan}
step: 1s
sensors:
  - {id: ext3, kind: displacement, unit: m, column: Ext.3_raw_(m)}
  - {id: ext4, kind: displacement, unit: m, column: Ext.4_raw_(m)}
  - {id: ext5, kind: displacement, unit: m, column: Ext.5_raw_(m)}
  - {id: piezo4, kind: pore_pressure, unit: kPa, column: Piezo.4_(kPa)}
  - {id: piezo6, kind: pore_pressure, unit: kPa, column: Piezo.6_(kPa)}
  - {id: piezo7, kind: pore_pressure, unit: kPa, column: Piezo.7_(kPa)}
