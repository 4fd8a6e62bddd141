package compat

// Change is one difference between two copies of a CRD.
type Change struct {
	Severity Severity `json:"severity"`
	Kind     Kind     `json:"kind"`
	CRD      string   `json:"crd"`
	// Version is the API version, or empty for a change to the whole CRD.
	Version string `json:"version,omitempty"`
	// Path is the field, as in ".spec.ports[*].name". "." is the whole object,
	// and ".*" is any key of a map.
	Path string `json:"path,omitempty"`
	// Detail says what changed.
	Detail string `json:"detail"`
	// Effect says what that means for stored objects. Harmless changes have none.
	Effect string `json:"effect,omitempty"`
	// Rejected is true when the API server refuses to apply the new CRD over the old.
	Rejected bool `json:"rejected,omitempty"`
	// LosesData is true when stored objects that use what changed lose values.
	LosesData bool `json:"losesData,omitempty"`
}

// Severity says how much care a change needs.
type Severity string

// The severities, worst first.
const (
	Breaking Severity = "breaking" // the upgrade fails, loses data, or refuses what used to be valid
	OneWay   Severity = "one-way"  // the upgrade works, but a rollback does not
	Harmless Severity = "harmless"
)

// Kind is the stable name of a sort of change, for programs to act on.
type Kind string

// The breaking kinds.
const (
	CRDRemoved             Kind = "crd-removed"
	StorageVersionRemoved  Kind = "storage-version-removed"
	VersionRemoved         Kind = "version-removed"
	VersionUnserved        Kind = "version-unserved"
	ScopeChanged           Kind = "scope-changed"
	KindChanged            Kind = "kind-changed"
	NameRemoved            Kind = "name-removed"
	ConversionRemoved      Kind = "conversion-removed"
	SubresourceRemoved     Kind = "subresource-removed"
	SelectableFieldRemoved Kind = "selectable-field-removed"
	FieldRemoved           Kind = "field-removed"
	FieldRetyped           Kind = "field-retyped"
	FieldRequired          Kind = "field-required"
	EnumNarrowed           Kind = "enum-narrowed"
	BoundTightened         Kind = "bound-tightened"
	PatternChanged         Kind = "pattern-changed"
	RuleAdded              Kind = "rule-added"
	ValidationTightened    Kind = "validation-tightened"
	UnknownFieldsPruned    Kind = "unknown-fields-pruned"
)

// StorageVersionChanged is the one-way kind.
const StorageVersionChanged Kind = "storage-version-changed"

// The harmless kinds.
const (
	CRDAdded           Kind = "crd-added"
	VersionAdded       Kind = "version-added"
	VersionDeprecated  Kind = "version-deprecated"
	FieldAdded         Kind = "field-added"
	ValidationLoosened Kind = "validation-loosened"
	DefaultChanged     Kind = "default-changed"
	OtherChange        Kind = "other"
)

const (
	effectInvalid   = "Stored objects that break this stay, but the same value can no longer be created, or set by an update."
	effectImmutable = "The API server rejects the upgrade: this cannot change without deleting the CRD and its objects."
)

// meanings gives each kind its severity, and either its effect or, for a
// harmless one, the words that count it in a summary.
var meanings = map[Kind]struct {
	severity  Severity
	rejected  bool
	losesData bool
	effect    string
	one, many string
}{
	StorageVersionRemoved:  {severity: Breaking, rejected: true, effect: "The API server rejects the upgrade until the objects are stored in another version and this one has left status.storedVersions. Go through a release that has both."},
	ScopeChanged:           {severity: Breaking, rejected: true, effect: effectImmutable},
	KindChanged:            {severity: Breaking, rejected: true, effect: effectImmutable},
	CRDRemoved:             {severity: Breaking, effect: "The chart no longer installs or upgrades it. A split chart leaves it and its objects in the cluster; an upstream chart that templates it may delete them."},
	VersionRemoved:         {severity: Breaking, effect: "Manifests and clients that use this version fail. A cluster that ever stored it rejects the upgrade until it has left status.storedVersions."},
	VersionUnserved:        {severity: Breaking, effect: "Stored objects stay, but manifests and clients that use this version fail."},
	NameRemoved:            {severity: Breaking, effect: "Stored objects stay, but scripts and clients that use the old name fail."},
	ConversionRemoved:      {severity: Breaking, losesData: true, effect: "Objects stored in another version are relabelled, not converted, and lose the fields that differ."},
	SubresourceRemoved:     {severity: Breaking, effect: "Stored objects stay, but clients that use the subresource fail."},
	SelectableFieldRemoved: {severity: Breaking, effect: "Stored objects stay, but lists and watches that select on the field fail."},
	FieldRemoved:           {severity: Breaking, losesData: true, effect: "Stored values are hidden at once, and lost at each object's next write."},
	UnknownFieldsPruned:    {severity: Breaking, losesData: true, effect: "Stored fields that the schema does not name are hidden at once, and lost at each object's next write."},
	FieldRetyped:           {severity: Breaking, effect: "Stored values of the old type may no longer be read by clients, and manifests that set them are refused."},
	FieldRequired:          {severity: Breaking, effect: "Stored objects that lack the field stay, but changes next to it, and new objects without it, are refused."},
	EnumNarrowed:           {severity: Breaking, effect: effectInvalid},
	BoundTightened:         {severity: Breaking, effect: effectInvalid},
	PatternChanged:         {severity: Breaking, effect: effectInvalid},
	RuleAdded:              {severity: Breaking, effect: effectInvalid},
	ValidationTightened:    {severity: Breaking, effect: effectInvalid},

	StorageVersionChanged: {severity: OneWay, effect: "Objects are stored in the new version from their next write. The API server then rejects any rollback to a CRD that lacks it."},

	CRDAdded:           {severity: Harmless},
	VersionAdded:       {severity: Harmless, one: "version added", many: "versions added"},
	VersionDeprecated:  {severity: Harmless, one: "version deprecated", many: "versions deprecated"},
	FieldAdded:         {severity: Harmless, one: "field added", many: "fields added"},
	ValidationLoosened: {severity: Harmless, one: "check loosened", many: "checks loosened"},
	DefaultChanged:     {severity: Harmless, one: "default changed", many: "defaults changed"},
	OtherChange:        {severity: Harmless, one: "other change", many: "other changes"},
}

// rank orders changes, worst first.
func (c Change) rank() int {
	switch {
	case c.Rejected:
		return 0
	case c.Severity == Breaking && c.Effect != effectInvalid:
		return 1
	case c.Severity == Breaking:
		return 2
	case c.Severity == OneWay:
		return 3
	}
	return 4
}
