#!/bin/sh
# Starts or stops the control plane. Its credentials are in .cluster, written by cluster.tf.
set -eu
folder=$(cd "$(dirname "$0")" && pwd -P)/.cluster

# Sets pid. The command line is checked because a pid may have been reused.
is_running() {
  pid=$(cat "$folder/$1.pid" 2>/dev/null) && grep -qsF "$folder" "/proc/$pid/cmdline"
}

launch() {
  setsid "$@" >"$folder/$1.log" 2>&1 </dev/null &
  echo $! >"$folder/$1.pid"
}

stop() {
  for program in kube-controller-manager kube-apiserver etcd; do
    # Nothing here is worth a graceful shutdown: the data goes too.
    if is_running $program; then
      kill -KILL "$pid"
      # Its port is free once the last thread has gone.
      while [ "$(ls "/proc/$pid/task" 2>/dev/null | wc -l)" -gt 1 ]; do sleep 0.1; done
    fi
    rm -f "$folder/$program.pid" "$folder/$program.log"
  done
  rm -rf "$folder/etcd"
}

start() {
  # The engine skips the destroy provisioner of a tainted resource, so the old cluster may still be up.
  stop
  launch etcd --data-dir "$folder/etcd" --unsafe-no-fsync \
    --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
  launch kube-apiserver --etcd-servers http://127.0.0.1:2379 \
    --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --endpoint-reconciler-type none \
    --service-cluster-ip-range 10.0.0.0/24 --token-auth-file "$folder/tokens.csv" \
    --tls-cert-file "$folder/server.crt" --tls-private-key-file "$folder/server.key" \
    --service-account-key-file "$folder/server.key" --service-account-signing-key-file "$folder/server.key" \
    --service-account-issuer https://kubernetes.default.svc

  deadline=$(($(date +%s) + 90))
  until kubectl --kubeconfig "$folder/kubeconfig" --request-timeout 5s get --raw /readyz >/dev/null 2>&1; do
    sleep 0.3
    if ! is_running etcd || ! is_running kube-apiserver || [ "$(date +%s)" -gt $deadline ]; then
      tail -n 10 "$folder/etcd.log" "$folder/kube-apiserver.log"
      stop
      echo "The API server did not become ready." >&2
      exit 1
    fi
  done

  # Deleting a namespace needs this.
  launch kube-controller-manager --kubeconfig "$folder/kubeconfig" \
    --controllers namespace,garbagecollector --leader-elect=false --secure-port 0
  echo "The API server is ready."
}

case ${1-} in
  start) start ;;
  stop) stop ;;
  *) echo "usage: cluster.sh start|stop" >&2; exit 2 ;;
esac
