apiVersion: v2
name: descheduler
description: A Kubernetes descheduler that follows each eviction to its replacement. It takes the values of upstream's chart.
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
