apiVersion: v2
name: settings
description: One config map, which the workloads read back
version: 0.1.0
