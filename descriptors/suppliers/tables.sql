CREATE TABLE supplier_prices (
    supplier VARCHAR(40) NOT NULL,
    sku VARCHAR(20) NOT NULL,
    price DECIMAL(10, 2) NOT NULL,
    PRIMARY KEY (supplier, sku)
);
