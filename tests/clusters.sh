# shellcheck shell=bash disable=SC2154
# The Swarm and the Kubernetes control plane of tests/servers.

swarm_port=26397 etcd_port=26398 etcd_peer_port=26399 kube_port=26400
kube=$cache/kubernetes/bin

# An engine that is in a swarm already is used as it is.
start_swarm() {
    [[ $(docker info --format '{{.Swarm.LocalNodeState}}') == inactive ]] || return 0
    say "making the Docker engine a swarm of one, until tests/servers stop"
    docker swarm init --advertise-addr 127.0.0.1 --listen-addr "127.0.0.1:$swarm_port" >/dev/null
    docker info --format '{{.Swarm.Cluster.ID}}' >"$cache/swarm.id"
}

stop_swarm() {
    [[ -f $cache/swarm.id ]] || return 0
    if [[ $(docker info --format '{{with .Swarm.Cluster}}{{.ID}}{{end}}') == "$(cat "$cache/swarm.id")" ]]; then
        say "leaving the swarm"
        docker swarm leave --force >/dev/null
    fi
    rm "$cache/swarm.id"
}

# kubeconfig TOKEN
kubeconfig() {
    cat <<EOF
current-context: tidegate-test
contexts: [{ name: tidegate-test, context: { cluster: test, user: test, namespace: workers } }]
clusters: [{ name: test, cluster: { server: "https://127.0.0.1:$kube_port", certificate-authority: "$run/kubernetes/ca.crt" } }]
users: [{ name: test, user: { token: "$1" } }]
EOF
}

kubectl() { "$kube/kubectl" --kubeconfig "$run/kubernetes/admin" --cache-dir "$run/kubernetes/cache" "$@"; }

launch_kube_apiserver() {
    if [[ ! -x $kube/kube-apiserver ]]; then
        command -v micromamba >/dev/null || { say "LEFT OUT: Kubernetes, which needs micromamba to install it" && return; }
        say "installing Kubernetes"
        micromamba create --quiet --yes --prefix "$cache/kubernetes" --channel conda-forge \
            kubernetes-server=1.34 kubernetes-client=1.34 etcd >&2
    fi
    if pid_of kube-apiserver >/dev/null; then return; fi
    local keys=$run/kubernetes token
    mkdir -p "$keys"
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >"$keys/tokens"
    kubeconfig "$token" >"$keys/admin"
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test-ca -keyout "$keys/ca.key" -out "$keys/ca.crt" 2>/dev/null
    openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -CA "$keys/ca.crt" -CAkey "$keys/ca.key" \
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout "$keys/server.key" -out "$keys/server.crt" 2>/dev/null
    launch etcd $etcd_port "$kube/etcd" --listen-client-urls "http://127.0.0.1:$etcd_port" \
        --advertise-client-urls "http://127.0.0.1:$etcd_port" --listen-peer-urls "http://127.0.0.1:$etcd_peer_port" --unsafe-no-fsync
    launch kube-apiserver $kube_port "$kube/kube-apiserver" --etcd-servers "http://127.0.0.1:$etcd_port" \
        --bind-address 127.0.0.1 --advertise-address 127.0.0.1 --secure-port $kube_port --endpoint-reconciler-type none \
        --tls-cert-file "$keys/server.crt" --tls-private-key-file "$keys/server.key" --token-auth-file "$keys/tokens" \
        --service-account-issuer tidegate-test --service-account-key-file "$keys/ca.key" --service-account-signing-key-file "$keys/ca.key" \
        --service-cluster-ip-range 10.96.0.0/24 --authorization-mode RBAC --disable-admission-plugins TaintNodesByCondition
}

# There is no kubelet: testkit runs the pods that the scheduler gives to this node.
complete_kubernetes() {
    pid_of kube-apiserver >/dev/null || return 0
    await kube-apiserver kubectl get --raw /readyz
    local admin=(--kubeconfig "$run/kubernetes/admin" --secure-port 0 --leader-elect=false)
    launch kube-scheduler 0 "$kube/kube-scheduler" "${admin[@]}"
    launch kube-controller-manager 0 "$kube/kube-controller-manager" "${admin[@]}" \
        --controllers deployment,replicaset,statefulset,garbagecollector,serviceaccount
    [[ ! -f $run/kubernetes/tidegate ]] || return 0
    kubectl create --filename - >/dev/null <<EOF
---
{ apiVersion: v1, kind: List, items: [
  { apiVersion: v1, kind: Namespace, metadata: { name: workers } },
  { apiVersion: v1, kind: Node, metadata: { name: test }, status: { allocatable: { cpu: "8", memory: 8Gi, pods: "500" } } } ] }
EOF
    kubectl apply --filename "$root/contrib/kubernetes/rbac.yaml" >/dev/null
    kubeconfig "$(kubectl create token tidegate --duration 720h)" >"$run/kubernetes/tidegate"
}
