# The fields of KubeRay's RayJob (ray.io/v1) that this project uses, written from KubeRay's API reference.
# It is not KubeRay's own CRD. Any other field is refused, so that a misspelt one cannot pass.
$schema: https://json-schema.org/draft/2020-12/schema
$defs:
  count: {type: integer, minimum: 0}
  startParams: {type: object, additionalProperties: {type: string}}
  template: {type: object, required: [spec]} # checked against Kubernetes' own schema
type: object
additionalProperties: false
required: [apiVersion, kind, metadata, spec]
properties:
  apiVersion: {const: ray.io/v1}
  kind: {const: RayJob}
  metadata: {type: object, required: [name]}
  spec:
    type: object
    additionalProperties: false
    required: [entrypoint, rayClusterSpec]
    properties:
      entrypoint: {type: string}
      backoffLimit: {$ref: "#/$defs/count"}
      shutdownAfterJobFinishes: {type: boolean}
      ttlSecondsAfterFinished: {$ref: "#/$defs/count"}
      rayClusterSpec:
        type: object
        additionalProperties: false
        required: [headGroupSpec]
        dependentRequired: {authOptions: [rayVersion]}
        properties:
          rayVersion: {type: string}
          authOptions:
            type: object
            additionalProperties: false
            properties:
              mode: {enum: [disabled, token]}
          enableInTreeAutoscaling: {type: boolean}
          autoscalerOptions:
            type: object
            additionalProperties: false
            properties:
              idleTimeoutSeconds: {$ref: "#/$defs/count"}
              securityContext: {type: object}
          headGroupSpec:
            type: object
            additionalProperties: false
            required: [template]
            properties:
              serviceType: {enum: [ClusterIP, NodePort, LoadBalancer]}
              rayStartParams: {$ref: "#/$defs/startParams"}
              template: {$ref: "#/$defs/template"}
          workerGroupSpecs:
            type: array
            items:
              type: object
              additionalProperties: false
              required: [groupName, minReplicas, maxReplicas, template]
              properties:
                groupName: {type: string}
                replicas: {$ref: "#/$defs/count"}
                minReplicas: {$ref: "#/$defs/count"}
                maxReplicas: {$ref: "#/$defs/count"}
                rayStartParams: {$ref: "#/$defs/startParams"}
                template: {$ref: "#/$defs/template"}
