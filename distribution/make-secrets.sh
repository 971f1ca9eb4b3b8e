#!/bin/sh
# Makes the files that compose.yaml needs: passwords in .env, unless it exists, and the URLs that hold them in secrets/.
set -eu
cd "$(dirname "$0")"
umask 077
if [ ! -e .env ]; then
    for name in CENTRAL LYON NICE DATABASE; do
        echo "${name}_PASSWORD=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')"
    done > .env
fi
. ./.env

install -d -m 700 secrets
echo "amqp://central:$CENTRAL_PASSWORD@rabbitmq/shops" > secrets/central-link
echo "amqp://site.lyon:$LYON_PASSWORD@rabbitmq/shops" > secrets/lyon-link
echo "amqp://site.nice:$NICE_PASSWORD@rabbitmq/shops" > secrets/nice-link
echo "postgresql://sidings:$DATABASE_PASSWORD@postgresql/shops" > secrets/database-url
echo "$DATABASE_PASSWORD" > secrets/database-password
# Compose mounts each file with its mode, and the containers run as other users. The folder keeps this machine's users out.
chmod 644 secrets/*
