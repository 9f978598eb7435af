description: Publish the net asset value
after: [nav, exposure]
deadline: "21:00"
steps:
  - id: export
    sql: select day, printf('%.2f', cents / 100.0) as net_assets, printf('%.4f', per_10000_units / 10000.0) as per_unit
      from nav where day = :day
    file: nav_${day}.csv
  - {id: upload, type: ftp, action: upload, local: "nav_${day}.csv", remote: /in/}
