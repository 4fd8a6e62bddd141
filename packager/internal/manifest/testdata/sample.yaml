# About it
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  # its name
  name: things.example.com
  annotations:
    argocd.argoproj.io/sync-options: Prune=confirm,Replace=true
spec:
  group: example.com
  names: {shortNames: [], x: {y: [a b, {}]}}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: |-
          A thing.

          More: with "quotes" # and no comment
        properties:
          description:
            description: a plain scalar
              that goes on
            default:
              description: data
            enum: [a, "b", 'c''s']
            pattern: "^\\d+\u00e9
              $"
            maximum: 9223372036854775807
