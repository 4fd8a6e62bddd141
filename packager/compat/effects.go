package compat

// verdict is what every change of one kind means.
type verdict struct {
	severity  Severity
	rejected  bool
	losesData bool
	effect    string
}

func rejects(effect string) verdict {
	return verdict{severity: Breaking, rejected: true, effect: effect}
}

func loses(effect string) verdict {
	return verdict{severity: Breaking, losesData: true, effect: effect}
}

func breaks(effect string) verdict {
	return verdict{severity: Breaking, effect: effect}
}

// The effects that several kinds share.
const (
	effectTightened = "Stored objects that break this stay, but the same value can no longer be created, " +
		"or set by an update."
	effectUnchangeable = "The API server rejects the upgrade: this cannot change without deleting the CRD " +
		"and its objects."
	effectPruned = "Stored values are hidden at once, and lost at each object's next write."
)

// verdicts has every kind that is not harmless.
var verdicts = map[Kind]verdict{
	StorageVersionRemoved: rejects("The API server rejects the upgrade until the objects are stored in another " +
		"version and this one has left status.storedVersions. Go through a release that has both."),
	ScopeChanged: rejects(effectUnchangeable),
	KindChanged:  rejects(effectUnchangeable),
	CRDInvalid:   rejects("The API server rejects the new CRD, for these reasons."),
	WebhookRemoved: rejects("The API server rejects a server-side apply, as by Helm 4, while the CA bundle that was " +
		"injected for the webhook is still in the CRD. First set spec.conversion to {strategy: None} with a patch."),
	BundleChanged: rejects("An admission policy such as Gateway API's safe-upgrades rejects this, and whatever " +
		"needs the bundle that was there may fail."),

	FieldRemoved: loses(effectPruned),
	UnknownFieldsPruned: loses("Stored fields that the schema does not name are hidden at once, " +
		"and lost at each object's next write."),
	VersionLacksField: loses("No webhook converts between the versions, so a write through this one, " +
		"even of a label, drops the field without an error."),
	ConversionRemoved: loses("Objects stored in another version are relabelled, not converted, " +
		"and lose the fields that differ."),
	StatusSubresourceAdded: loses("Stored objects stay, but a status that is written with the rest of an object, " +
		"as by an older controller or a restore, is dropped without an error."),

	CRDRemoved: breaks("The chart no longer installs or upgrades it. A split chart leaves it and its objects " +
		"in the cluster; an upstream chart that templates it may delete them."),
	VersionRemoved: breaks("Manifests and clients that use this version fail. A cluster that ever stored it " +
		"rejects the upgrade until it has left status.storedVersions."),
	VersionUnserved:        breaks("Stored objects stay, but manifests and clients that use this version fail."),
	NameRemoved:            breaks("Stored objects stay, but scripts and clients that use the old name fail."),
	SubresourceRemoved:     breaks("Stored objects stay, but clients that use the subresource fail."),
	SelectableFieldRemoved: breaks("Stored objects stay, but lists and watches that select on the field fail."),
	FieldRetyped: breaks("Stored values of the old type may no longer be read by clients, " +
		"and manifests that set them are refused."),
	FieldRequired: breaks("Stored objects that lack the field stay, but changes next to it, " +
		"and new objects without it, are refused."),
	FieldImmutable: breaks("Stored objects stay valid and new ones are accepted, but an update that changes " +
		"the value can be refused. The object must then be deleted and created again."),
	DefaultConflicts: breaks("The API server fills in defaults before it validates, so manifests that leave " +
		"the field out may now be refused."),
	MergeChanged: breaks("Stored objects stay, but server-side apply now replaces the value as a whole. " +
		"Where two clients each set a part of it, they conflict, and one that forces erases the other's part."),
	EnumNarrowed:        breaks(effectTightened),
	BoundTightened:      breaks(effectTightened),
	PatternChanged:      breaks(effectTightened),
	RuleAdded:           breaks(effectTightened),
	ValidationTightened: breaks(effectTightened),

	StorageVersionChanged: {
		severity: OneWay,
		effect: "Objects are stored in the new version from their next write. " +
			"The API server then rejects any rollback to a CRD that lacks it.",
	},
}

func verdictOf(kind Kind) verdict {
	if found, ok := verdicts[kind]; ok {
		return found
	}
	return verdict{severity: Harmless}
}
