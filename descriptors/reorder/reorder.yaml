description: Puts the rows of a CSV file in the order of their last field, as IBM's tutorial for Resequence does.
flows:
  reorder:
    from:
      filetransfer: {folder: "${Inbox:inbox}", filename: "*.csv"}
    steps:
      - name: split
        records: {header: false, field: [item, quantity, number]}
      # Each file is a group of its own, numbered from 1 to its count of rows.
      - resequence:
          group-path: $LocalEnvironment/Records/File
          number-path: $Body/number
          start: 1
          end-when: number($Body/number) = $LocalEnvironment/Records/Count
      - name: join
        records:
          write: {format: csv, header: false}
      - filetransfer: {folder: "${Outbox:out}"}
