fund: {}
