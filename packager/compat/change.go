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
	// LosesData is true when objects that use what changed lose values without an error.
	LosesData bool `json:"losesData,omitempty"`
}

// Severity says how much care a change needs.
type Severity string

// The severities, worst first.
const (
	Breaking Severity = "breaking" // The upgrade fails, loses data, or refuses what used to be valid.
	OneWay   Severity = "one-way"  // The upgrade works, but a rollback does not.
	Harmless Severity = "harmless"
)

// Kind is the stable name of a sort of change, for programs to act on.
type Kind string

// The breaking kinds that the API server rejects.
const (
	StorageVersionRemoved Kind = "storage-version-removed"
	ScopeChanged          Kind = "scope-changed"
	KindChanged           Kind = "kind-changed"
	CRDInvalid            Kind = "crd-invalid"
	WebhookRemoved        Kind = "webhook-removed"
	BundleChanged         Kind = "bundle-changed"
)

// The breaking kinds that lose data.
const (
	FieldRemoved           Kind = "field-removed"
	UnknownFieldsPruned    Kind = "unknown-fields-pruned"
	VersionLacksField      Kind = "version-lacks-field"
	ConversionRemoved      Kind = "conversion-removed"
	StatusSubresourceAdded Kind = "status-subresource-added"
)

// The other breaking kinds. FieldRetyped also loses data if the old type had fields.
const (
	CRDRemoved             Kind = "crd-removed"
	VersionRemoved         Kind = "version-removed"
	VersionUnserved        Kind = "version-unserved"
	NameRemoved            Kind = "name-removed"
	SubresourceRemoved     Kind = "subresource-removed"
	SelectableFieldRemoved Kind = "selectable-field-removed"
	FieldRetyped           Kind = "field-retyped"
	FieldRequired          Kind = "field-required"
	FieldImmutable         Kind = "field-immutable"
	DefaultConflicts       Kind = "default-conflicts"
	MergeChanged           Kind = "merge-changed"
	EnumNarrowed           Kind = "enum-narrowed"
	BoundTightened         Kind = "bound-tightened"
	PatternChanged         Kind = "pattern-changed"
	RuleAdded              Kind = "rule-added"
	ValidationTightened    Kind = "validation-tightened"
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
	NullDropped        Kind = "null-dropped"
	OtherChange        Kind = "other"
)

func (c Change) severe() bool { return c.Rejected || c.LosesData }

// grade sorts changes for a report, worst first.
type grade int

const (
	gradeRejected grade = iota
	gradeLosesData
	gradeBreaking
	gradeTightened
	gradeOneWay
	gradeHarmless
)

func (c Change) grade() grade {
	switch {
	case c.Rejected:
		return gradeRejected
	case c.LosesData:
		return gradeLosesData
	case c.Effect == effectTightened:
		return gradeTightened
	case c.Severity == Breaking:
		return gradeBreaking
	case c.Severity == OneWay:
		return gradeOneWay
	}
	return gradeHarmless
}
