#!/bin/sh
# Make Mosquitto's accounts file, with the daemon's account in it, and a file with that account's password.
set -eu
accounts=${1:?usage: init-accounts.sh ACCOUNTS_FILE PASSWORD_FILE}
password=${2:?usage: init-accounts.sh ACCOUNTS_FILE PASSWORD_FILE}
for file in "$accounts" "$password"; do
    if [ -e "$file" ]; then
        echo "$file exists already; nothing was changed" >&2
        exit 1
    fi
done

umask 077
draft=$(mktemp -d)
trap 'rm -rf "$draft"' EXIT
head -c 24 /dev/urandom | base64 > "$draft/password"
cat "$draft/password" "$draft/password" | mosquitto_ctrl dynsec init "$draft/accounts" stillyou.daemon > /dev/null

# As made, the file lets every client read every topic, and that would overrule the ACL.
sed -i 's/\("publishClientReceive":[[:space:]]*\)true/\1false/' "$draft/accounts"
grep -q '"publishClientReceive":[[:space:]]*false' "$draft/accounts"

cp "$draft/accounts" "$accounts"
cp "$draft/password" "$password"
