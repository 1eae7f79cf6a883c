# Margins and overshoot on the aircraft of `payload_163g`.
name: handling_163g
extends: handling
payload: {mass_g: 162.66, offset_mm: [5, 0, -45], size_mm: [70, 35, 35]}
