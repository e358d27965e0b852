package main

type code string

// These are from spec/codes.md, but for the last.
const (
	accepted           code = "OK"
	parseError         code = "PARSE_ERROR"
	unsupportedVersion code = "UNSUPPORTED_VERSION"
	unknownKey         code = "UNKNOWN_KEY"
	keyRevoked         code = "KEY_REVOKED"
	keyExpired         code = "KEY_EXPIRED"
	keyNotAllowed      code = "KEY_NOT_ALLOWED"
	signatureInvalid   code = "SIGNATURE_INVALID"
	shapeMismatch      code = "SHAPE_MISMATCH"
	vectorTampered     code = "VECTOR_TAMPERED"
	sourceMismatch     code = "SOURCE_MISMATCH"
	modelMismatch      code = "MODEL_MISMATCH"
	recordMismatch     code = "RECORD_MISMATCH"
	collectionMismatch code = "COLLECTION_MISMATCH"
	tenantMismatch     code = "TENANT_MISMATCH"
	unpinned           code = "UNPINNED"
	unbound            code = "UNBOUND"
	fieldMismatch      code = "FIELD_MISMATCH"
	uncovered          code = "UNCOVERED"
	idMissing          code = "ID_MISSING"
	duplicateID        code = "DUPLICATE_ID"

	sealInvalid   code = "SEAL_INVALID"
	sealStale     code = "SEAL_STALE"
	sealForked    code = "SEAL_FORKED"
	sealMismatch  code = "SEAL_MISMATCH"
	rowMissing    code = "ROW_MISSING"
	rowAdded      code = "ROW_ADDED"
	rowReplaced   code = "ROW_REPLACED"
	proofInvalid  code = "PROOF_INVALID"
	reportInvalid code = "REPORT_INVALID"

	fetchFailed      code = "DISCOVERY_FETCH_FAILED"
	discoveryInvalid code = "DISCOVERY_INVALID"
	domainMismatch   code = "DOMAIN_MISMATCH"
	keyNotFound      code = "KEY_NOT_FOUND"

	keyRingInvalid code = "KEY_RING_INVALID"
	undecided      code = "UNDECIDED" // The verdict could depend on NFC, or on a pin store.
)
