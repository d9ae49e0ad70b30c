apiVersion: v2
name: dunlin
description: A clustered MQTT 3.1.1 and 5 broker on NATS
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0"
