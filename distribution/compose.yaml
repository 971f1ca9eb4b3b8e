# Two shops and central on one machine, linked by RabbitMQ, with the table in PostgreSQL.
# docs/installing.md says how to make the passwords (.env and secrets/) and the shops' folders (drop/).
name: sidings

x-node: &node
  build:
    context: ..
    dockerfile: distribution/Containerfile
  restart: unless-stopped
  stop_grace_period: 90s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# Docker gives an added capability to root alone. So a shop starts as root, and at once becomes sidings, keeping
# CAP_LEASE. With that it can tell that another user's file is still open for writing.
x-shop: &shop
  <<: *node
  user: root
  cap_add: [LEASE, SETUID, SETGID]
  entrypoint: [setpriv, --reuid=10001, --regid=10001, --clear-groups, "--inh-caps=-all,+lease", --ambient-caps=+lease, sidings]
  command: [run, /assembly, --set, DropInDirectory=/drop]
  working_dir: /
  networks: [link]

# No service depends on another: a node waits out a broker or database that is not there yet.
services:
  central:
    <<: *node
    command: [run, /assembly, --set-file, DatabaseUrl=/run/secrets/database-url]
    secrets: [central-link, database-url]
    environment:
      SIDINGS_NODE: central
      SIDINGS_LINK_FILE: /run/secrets/central-link
      SIDINGS_ADMIN: 0.0.0.0:7700
      SIDINGS_EXPECTED_SITES: lyon,nice
      DateOrder: ${DATE_ORDER:-}
    ports: ["127.0.0.1:7700:7700"]
    volumes:
      - central:/var/lib/sidings
      - ../descriptors/central:/assembly:ro
    networks: [link, database]

  lyon:
    <<: *shop
    environment:
      SIDINGS_NODE: lyon
      SIDINGS_LINK_FILE: /run/secrets/lyon-link
    secrets: [lyon-link]
    volumes:
      - lyon:/var/lib/sidings
      - ../descriptors/shop:/assembly:ro
      - ./drop/lyon:/drop

  nice:
    <<: *shop
    environment:
      SIDINGS_NODE: nice
      SIDINGS_LINK_FILE: /run/secrets/nice-link
    secrets: [nice-link]
    volumes:
      - nice:/var/lib/sidings
      - ../descriptors/shop:/assembly:ro
      - ./drop/nice:/drop

  rabbitmq:
    image: rabbitmq:4
    # RabbitMQ finds its data by the host's name.
    hostname: rabbitmq
    restart: unless-stopped
    configs:
      - {source: broker-settings, target: /etc/rabbitmq/conf.d/20-sidings.conf}
      - {source: broker-users, target: /etc/rabbitmq/sidings.json}
    volumes: ["rabbitmq:/var/lib/rabbitmq"]
    networks: [link]

  postgresql:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_DB: shops
      POSTGRES_USER: sidings
      POSTGRES_PASSWORD_FILE: /run/secrets/database-password
    secrets: [database-password]
    volumes: ["postgresql:/var/lib/postgresql/data"]
    networks: [database]

secrets:
  central-link: {file: secrets/central-link}
  lyon-link: {file: secrets/lyon-link}
  nice-link: {file: secrets/nice-link}
  database-url: {file: secrets/database-url}
  database-password: {file: secrets/database-password}

configs:
  broker-settings:
    content: |
      load_definitions = /etc/rabbitmq/sidings.json
  # Each shop has the rights that `sidings site add` would give it.
  broker-users:
    content: |
      {
        "vhosts": [{"name": "shops"}],
        "users": [
          {"name": "central", "password": "${CENTRAL_PASSWORD:?Run make-secrets.sh}", "tags": []},
          {"name": "site.lyon", "password": "${LYON_PASSWORD}", "tags": []},
          {"name": "site.nice", "password": "${NICE_PASSWORD}", "tags": []}
        ],
        "permissions": [
          {"vhost": "shops", "user": "central", "configure": ".*", "write": ".*", "read": ".*"},
          {"vhost": "shops", "user": "site.lyon", "write": "^sidings\\.link$$",
           "configure": "^sidings\\.replies\\.site\\.lyon\\.[0-9a-f]+$$",
           "read": "^sidings\\.replies\\.site\\.lyon\\.[0-9a-f]+$$"},
          {"vhost": "shops", "user": "site.nice", "write": "^sidings\\.link$$",
           "configure": "^sidings\\.replies\\.site\\.nice\\.[0-9a-f]+$$",
           "read": "^sidings\\.replies\\.site\\.nice\\.[0-9a-f]+$$"}
        ]
      }

networks:
  link:
  database:
    internal: true

volumes:
  central:
  lyon:
  nice:
  rabbitmq:
  postgresql:
