apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: crdsplit-lock
  labels:
    app.kubernetes.io/managed-by: crdsplit
spec:
  failurePolicy: Fail
  matchConstraints:
    objectSelector:
      matchLabels:
        crdsplit/locked: "true"
    resourceRules:
      - apiGroups: [apiextensions.k8s.io]
        apiVersions: ["*"]
        resources: [customresourcedefinitions]
        operations: [DELETE]
        scope: "*"
  validations:
    - expression: "false"
      reason: Forbidden
      messageExpression: >-
        "crdsplit has locked this CRD, because deleting it deletes all its objects. " +
        "To delete it on purpose, first run: kubectl label crd " + oldObject.metadata.name + " crdsplit/locked-"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: crdsplit-lock
  labels:
    app.kubernetes.io/managed-by: crdsplit
spec:
  policyName: crdsplit-lock
  validationActions: [Deny]
